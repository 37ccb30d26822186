# The contract as small examples.
# config: given to cbrkit.load. steps, in order: one call each, and what it must give (numbers to 1e-6).
#   retrieve / solve: the query, with `options` as keyword arguments.   learn: [problem, solution].
#   correct: [id, values].   forget: id.   evaluate: leave-one-out.
#   error: a cbrkit.Error whose message holds these words.

- name: lecture example, nearest case
  config:
    problem: {f1: number, f2: number}
    solution: {category: category}
    cases: [{f1: 1, f2: 2, category: "+"}, {f1: 4, f2: 3, category: "-"}, {f1: 7, f2: 9, category: "+"}]
  steps:
    - {retrieve: {f1: 6, f2: 6}, ids: ["3", "2", "1"], distances: [0.325155, 0.383917, 0.714484]}
    - {solve: {f1: 6, f2: 6}, options: {k: 1}, solution: {category: "+"}}

- name: play tennis, three new days  # what 1-NN says; the last is a dead heat between days 1 and 4
  config:
    problem: {outlook: category, temp: category, humidity: category, wind: category}
    solution: {play: category}
    retrieve: {k: 1}
    cases:
      - {outlook: Sunny, temp: Hot, humidity: High, wind: Weak, play: "No"}
      - {outlook: Sunny, temp: Hot, humidity: High, wind: Strong, play: "No"}
      - {outlook: Overcast, temp: Hot, humidity: High, wind: Weak, play: "Yes"}
      - {outlook: Rain, temp: Mild, humidity: High, wind: Weak, play: "Yes"}
      - {outlook: Rain, temp: Cool, humidity: Normal, wind: Weak, play: "Yes"}
  steps:
    - {solve: {outlook: Rain, temp: Cool, humidity: Normal, wind: Strong}, solution: {play: "Yes"}, tied: false}
    - {solve: {outlook: Overcast, temp: Cool, humidity: Normal, wind: Strong}, solution: {play: "Yes"}, tied: false}
    - {solve: {outlook: Sunny, temp: Mild, humidity: High, wind: Weak}, solution: {play: "No"}, tied: true,
       votes: {play: {"Yes": 0.5, "No": 0.5}}}

- name: the majority says B
  config: &one_near_two_far
    problem: {x: number}
    solution: {y: category}
    retrieve: {k: 3}
    reuse: {use: vote, weights: uniform}
    cases: [{x: 1, y: A}, {x: 4, y: B}, {x: 5, y: B}, {x: 10, y: C}]
  steps:
    - {solve: {x: 0}, solution: {y: B}, votes: {y: {A: 0.333333, B: 0.666667}}}
    - {solve: {x: 0}, options: {k: 2}, solution: {y: A}, tied: true}

- name: the weighted vote says A
  config: {<<: *one_near_two_far, reuse: vote}
  steps:
    - {solve: {x: 0}, solution: {y: A}, votes: {y: {A: 0.689655, B: 0.310345}}}

- name: an exact match is never outvoted
  config:
    problem: {x: number}
    solution: {y: category}
    cases: [{x: 0, y: A}, {x: 0.0000005, y: B}, {x: 0.0000005, y: B}, {x: 1, y: B}]
  steps:
    - {solve: {x: 0}, solution: {y: A}, votes: {y: {A: 1}}}

- name: exact matches are averaged, and a case without a solution has no vote
  config:
    problem: {x: number}
    solution: {y: number}
    cases: [{x: 0, y: 10}, {x: 0, y: 20}, {x: 4, y: 100}, {x: 3}]
  steps:
    - {solve: {x: 0}, solution: {y: 15}}
    - {solve: {x: 3}, options: {k: 1}, solution: {y: 100}}
    - {retrieve: {x: 3}, options: {k: 1}, ids: ["4"]}

- name: ties at the k-th place share it
  config:
    problem: {x: number}
    solution: {y: category}
    retrieve: {k: 3}
    reuse: {use: vote, weights: uniform}
    cases: [{x: 0.1, y: A}, {x: 0.35, y: C}, {x: 0.5, y: B}, {x: 0.5, y: B}, {x: 0.1, y: B}, {x: 2, y: A}]
  steps:
    - {retrieve: {x: 0.3}, ids: ["2", "1", "3"]}
    - {solve: {x: 0.3}, solution: {y: B}, votes: {y: {A: 0.166667, B: 0.5, C: 0.333333}}}

- name: negative and constant columns, and a query beyond the range
  config:
    problem: {a: number, b: number}
    retrieve: {aggregate: mean}
    cases: [{a: -30, b: 5}, {a: -20, b: 5}, {a: -10, b: 5}]
  steps:
    - {retrieve: {a: -12}, ids: ["3", "2", "1"], similarities: [0.9, 0.6, 0.1]}
    - {retrieve: {a: -12, b: 5}, similarities: [0.95, 0.8, 0.55]}
    - {retrieve: {a: -12, b: 6}, similarities: [0.45, 0.3, 0.05]}
    - {retrieve: {a: 70}, ids: ["3", "2", "1"], similarities: [0.2, 0.1, 0]}

- name: close values far from zero
  config:
    problem: {t: number}
    cases: [{t: 1700000003}, {t: 1700000001}, {t: 0}]
  steps:
    - {retrieve: {t: 1700000000}, options: {k: 1}, ids: ["2"]}

- name: weights, per query too; filters come before ranking
  config:
    problem: {p: {type: category, weight: 3}, q: category}
    solution: {price: number}
    retrieve: {aggregate: mean}
    cases: [{p: a, q: x, price: 90}, {p: a, q: z, price: 50}, {p: b, q: x, price: 10}]
  steps:
    - {retrieve: {p: a, q: x}, similarities: [1, 0.75, 0.25]}
    - {retrieve: {p: a, q: x}, options: {weights: {p: 1, q: 4}}, ids: ["1", "3", "2"], similarities: [1, 0.8, 0.2]}
    - {retrieve: {p: " A", q: unseen}, similarities: [0.75, 0.75, 0]}
    - {retrieve: {p: a, q: x}, options: {k: 1, where: {price: {le: 20}}}, ids: ["3"]}
    - {solve: {p: a}, options: {where: {price: {le: 5}}}, solution: null}
    - {solve: {p: c, q: w}, solution: null}
    - {retrieve: {pp: a}, error: [pp]}
    - {retrieve: {}, error: []}

- name: missing values, ordinals and declared bounds
  config:
    problem:
      x: {type: number, range: [0, 10]}
      size: {type: ordinal, values: [S, M, L], missing: 0.25}
    retrieve: {aggregate: mean}
    cases: [{x: 0, size: S}, {size: M}, {x: 5}]
  steps:
    - {retrieve: {x: 0}, ids: ["1", "3", "2"], similarities: [1, 0.5, 0]}
    - {retrieve: {x: null, size: L}, ids: ["2", "3", "1"], similarities: [0.5, 0.25, 0]}
    - {retrieve: {size: XL}, error: [XL, size]}
    - {retrieve: {x: 11}, error: [x, "10"]}

- name: learning and forgetting move the range, and never an id
  config:
    problem: {x: number}
    solution: {y: category}
    cases: [{x: 0, y: A}, {x: 10, y: B}]
  steps:
    - {retrieve: {x: 4}, similarities: [0.6, 0.4]}
    - {learn: [{x: 20}, {y: C}], retained: true}
    - {retrieve: {x: 4}, similarities: [0.8, 0.7, 0.2]}
    - {solve: {x: 20}, solution: {y: C}}
    - {forget: "1"}
    - {retrieve: {x: 12}, options: {k: 1}, ids: ["2"], similarities: [0.8]}
    - {learn: [{x: 10}, {y: D}], retained: true}
    - {solve: {x: 10}, solution: {y: D}, tied: true}

- name: ids of the user's own, and a correction
  config:
    id: ref
    problem: {x: number}
    solution: {y: category}
    info: [shop]
    cases: [{ref: "007", x: 0, y: A, shop: north}, {ref: "7", x: 10, y: B, shop: south}]
  steps:
    - {retrieve: {x: 1}, ids: ["007", "7"]}
    - {correct: ["007", {y: C}]}
    - {solve: {x: 0}, solution: {y: C}}
    - {solve: {x: 1}, options: {where: {shop: south}}, solution: {y: B}}
    - {forget: "8", error: ["8"]}

- name: two solution attributes stay together
  config:
    problem: {x: number}
    solution: {drug: category, dose: number}
    reuse: {use: vote, weights: uniform}
    cases: [{x: 1, drug: A, dose: 500}, {x: 2, drug: B, dose: 4}, {x: 3, drug: B, dose: 6}]
  steps:
    - {solve: {x: 2}, solution: {drug: B, dose: 5}}

- name: cases below the floor have no vote
  config:
    problem: {x: {type: number, range: [0, 10]}}
    solution: {y: category}
    retrieve: {min_similarity: 0.8}
    reuse: {use: vote, weights: uniform}
    cases: [{x: 2, y: A}, {x: 8, y: B}, {x: 9, y: B}]
  steps:
    - {retrieve: {x: 0}, ids: ["1"]}
    - {solve: {x: 0}, solution: {y: A}}
    - {solve: {x: 5}, solution: null}

- name: leave-one-out with duplicates
  config:
    problem: {x: number}
    solution: {y: category}
    retrieve: {k: 1}
    cases: [{x: 0, y: A}, {x: 0, y: B}, {x: 5, y: A}, {x: 6, y: A}]
  steps:
    - {evaluate: true, score: 0.5}

- name: a cut-off, and cheaper is fine
  config:
    problem:
      year: {type: number, measure: {use: linear, max: 10}}
      price: {type: number, measure: {use: less_is_better, max: 100}}
    retrieve: {aggregate: mean}
    cases: [{year: 1900, price: 20}, {year: 2009, price: 150}, {year: 2000, price: 900}]
  steps:
    - {retrieve: {year: 2000}, ids: ["3", "2", "1"], similarities: [1, 0.1, 0]}
    - {retrieve: {price: 100}, ids: ["1", "2", "3"], similarities: [1, 0.5, 0]}

- name: a one-way table, query value first
  config:
    problem:
      fuel: {type: category, measure: {use: table, symmetric: false, pairs: {petrol: {hybrid: 0.8}, hybrid: {petrol: 0.3}}}}
    cases: [{fuel: petrol}, {fuel: hybrid}, {fuel: diesel}]
  steps:
    - {retrieve: {fuel: petrol}, ids: ["1", "2", "3"], similarities: [1, 0.8, 0]}
    - {retrieve: {fuel: hybrid}, ids: ["2", "1", "3"], similarities: [1, 0.3, 0]}

- name: a taxonomy (Wu-Palmer, the root at depth 1)
  config:
    problem:
      body: {type: category, measure: {use: taxonomy, tree: {vehicle: {car: [sedan, coupe], boat: [yacht]}}}}
    cases: [{body: yacht}, {body: coupe}, {body: sedan}]
  steps:
    - {retrieve: {body: sedan}, ids: ["3", "2", "1"], similarities: [1, 0.666667, 0.333333]}

- name: sets (Jaccard; share of the query's items), edits over the longer length, dates, hours
  config:
    problem:
      tags: set
      wants: {type: set, measure: coverage}
      word: {type: string, measure: levenshtein}
      day: date
      hour: {type: number, measure: {use: cyclic, period: 24}}
    cases:
      - {tags: [a, b, c], wants: [wifi, pool], word: sitting, day: "2024-02-01", hour: 23}
      - {tags: [z], wants: [pool], word: kitten, day: "2024-01-22", hour: 13}
  steps:
    - {retrieve: {tags: [a, b, c, d]}, ids: ["1", "2"], similarities: [0.75, 0]}
    - {retrieve: {wants: [wifi]}, ids: ["1", "2"], similarities: [1, 0]}
    - {retrieve: {word: kitten}, ids: ["2", "1"], similarities: [1, 0.571429]}
    - {retrieve: {day: "2024-01-31"}, ids: ["1", "2"], similarities: [0.9, 0.1]}
    - {retrieve: {hour: 1}, ids: ["1", "2"], similarities: [0.833333, 0]}

- name: a taxonomy (Wu-Palmer, the root at depth 1)
  config:
    problem:
      body: {type: category, measure: {use: taxonomy, tree: {vehicle: {car: [sedan, coupe], boat: [yacht]}}}}
    cases: [{body: yacht}, {body: coupe}, {body: sedan}]
  steps:
    - {retrieve: {body: sedan}, ids: ["3", "2", "1"], similarities: [1, 0.666667, 0.333333]}

- name: sets (Jaccard; share of the query's items), edits over the longer length, dates, hours
  config:
    problem:
      tags: set
      wants: {type: set, measure: coverage}
      word: {type: string, measure: levenshtein}
      day: date
      hour: {type: number, measure: {use: cyclic, period: 24}}
    cases:
      - {tags: [a, b, c], wants: [wifi, pool], word: sitting, day: "2024-02-01", hour: 23}
      - {tags: [z], wants: [pool], word: kitten, day: "2024-01-22", hour: 13}
  steps:
    - {retrieve: {tags: [a, b, c, d]}, ids: ["1", "2"], similarities: [0.75, 0]}
    - {retrieve: {wants: [wifi]}, ids: ["1", "2"], similarities: [1, 0]}
    - {retrieve: {word: kitten}, ids: ["2", "1"], similarities: [1, 0.571429]}
    - {retrieve: {day: "2024-01-31"}, ids: ["1", "2"], similarities: [0.9, 0.1]}
    - {retrieve: {hour: 1}, ids: ["1", "2"], similarities: [0.833333, 0]}
