name: penguins
cases: penguins.csv
problem:
  bill_length_mm: number
  bill_depth_mm: number
  flipper_length_mm: number
  body_mass_g: number
  island: category
  sex: category
solution:
  species: category
info: [year]
