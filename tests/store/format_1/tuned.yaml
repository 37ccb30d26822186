# Tuned by `cbrkit tune`: R² 0.9507 before and 0.9845 after, on 121 cases that the tuning did not see.
cases: flats.csv
problem:
  area:
    type: number
    weight: 2.36
    measure:
      use: linear
      scale: [25, 31, 36, 55, 65, 73, 78, 89, 98, 106, 112, 120, 127, 134, 140, 145, 200]
  district:
    type: category
    weight: 0.509
    measure:
      use: table
      pairs: {centre: {south: 0.07, north: 0.0}, south: {north: 0.51}}
      otherwise: 0.16
  floor:
    type: integer
    weight: 0.129
    measure: {use: linear, scale: [0, 0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 6, 7, 7, 7, 8, 8]}
solution:
  rent: number
retrieve:
  k: 50
  aggregate: mean
reuse:
  use: kriging
  adapt: [additive]
  smoothing: 0.1
tuned:
  learned:
    area.measure: 8eb749
    area.weight: 5cf3da
    district.measure: 96bb54
    district.weight: f712bf
    floor.measure: 450ba6
    floor.weight: b40a3d
  checksum: e6dec1
store: flats.sqlite
