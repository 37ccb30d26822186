name: Credit decision
cases: loans.csv  # written by create_cases.py
id: id
problem:
  amount: number
  term: category
  interest_rate: {type: number, weight: 8}
  income: number
  verification: category
  inquiries: integer
  new_loans: integer
  credit_utilisation: number
solution:
  status: category
retrieve:
  k: 400  # one loan in 19 is bad, so a small neighbourhood usually has none
  aggregate: mean
reuse:
  use: vote
  weights: triangular
  costs: {bad: {good: 10}}  # accepting a bad loan costs 10, and refusing a good one 1
evaluation: {metric: expected_cost}
