id: serial
cases: pumps.csv
problem: {heat: number, maker: category, installed: date, symptoms: set}
solution: {fault: category}
info: [site]
retrieve: {k: 1}
