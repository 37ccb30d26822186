name: car-recommender
cases: cars.csv
problem:
  make: category
  body:
    type: category
    weight: 2
    measure: {use: taxonomy, inner: any, tree: {car: {sporty: [convertible, coupe], family: [hatchback, sedan, wagon]}}}
  price: {type: number, weight: 3, measure: {use: linear, max: 15000}}
  miles: {type: number, measure: {use: less_is_better, max: 30000}}   # fewer miles are as good
  cylinders: integer
  leather: boolean
info: {cruise: boolean, sound: boolean}
retrieve: {k: 3}
