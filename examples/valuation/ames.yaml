name: Ames valuation
cases: sales.csv  # written by create_cases.py
id: id
problem:
  location: {type: place, source: [latitude, longitude]}
  neighbourhood: category
  building: category
  living_area: {type: number, weight: 6}
  basement_area: {type: number, weight: 3}
  lot_area: {type: number, measure: {use: linear, scale: log}}
  garage_cars: integer
  fireplaces: integer
  condition:
    type: ordinal
    values: [Very_Poor, Poor, Fair, Below_Average, Average, Above_Average, Good, Very_Good, Excellent]
  built: {type: integer, weight: 2}
solution:
  price: integer
info:
  sold: date
retrieve:
  k: 6
  where:
    - case.sold < query.sold
    - distance(case.location, query.location) <= 2  # km
reuse: {use: vote, adapt: additive}
evaluation: {time: sold, metric: mape}
