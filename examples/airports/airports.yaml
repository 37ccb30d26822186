name: airports
cases: airports.csv
id: code
problem:
  name: {type: text, weight: 2}
  city: {type: string, measure: jaro_winkler}
  state: category
  position: {type: place, measure: {use: great_circle, half: 100km}}
