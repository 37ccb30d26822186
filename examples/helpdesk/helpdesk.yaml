name: help-desk
cases: tickets.csv
id: ticket
problem:
  device: {type: category, weight: 2}
  symptom: {type: category, weight: 3}
  place: category
  changed: category                      # what was last done to it
  age_months: {type: integer, range: [0, 120]}
solution:
  fix: category
retrieve: {k: 3, min_similarity: 0.2}
retain:                                  # keep only what teaches something, and never more than 5,000 cases
  - on_error
  - {use: size_cap, size: 5000}
expect:
  - name: a full disk is cleared, not rebooted
    query: {device: laptop, symptom: disk full}
    solution: {fix: clear temporary files}
