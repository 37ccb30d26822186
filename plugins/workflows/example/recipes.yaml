# Made-up recipes. A case is found by its sketch, which for a stored case is its whole plan.
name: recipes
id: dish
problem:
  sketch: &workflow
    type: workflow
    concepts:
      food:
        protein:
          meat: [beef, chicken, pork]
          pulse: [lentils, chickpeas]
        starch:
          grain: [rice, couscous]
          pasta: [spaghetti, noodles]
        vegetable:
          bulb: [onion, garlic]
          fruiting: [tomato, pepper, aubergine]
          leaf: [lettuce, spinach]
        dairy: [cheese, yoghurt]
      task:
        heat:
          wet: [boil, simmer, steam]
          dry: [fry, roast, grill]
        cut: [chop, slice, grate]
  without: {type: set, weight: 0}
solution:
  plan: *workflow

retrieve: {k: 3}
reuse:
  use: nearest
  adapt: {use: rework, avoid: without}
revise:
  - use: workflow_rules
    needs: {meat: [heat], pulse: [wet], starch: [wet]}
    never: {lettuce: [heat]}
retain: {use: new_workflow, similarity: 0.95}

cases:
  - dish: bolognese
    without: null
    sketch: &bolognese
      - chop(onion) > fry(beef) > simmer(tomato) > mix > serve
      - boil(spaghetti) > mix
    plan: *bolognese
  - dish: stir-fry
    sketch: &stir-fry
      - slice(pepper, garlic) > fry(chicken) > mix > serve
      - boil(noodles) > mix
    plan: *stir-fry
  - dish: salad
    sketch: &salad
      - chop(lettuce, tomato) > toss(cheese) > serve
    plan: *salad
  - dish: dal
    sketch: &dal
      - chop(onion, garlic) > fry > simmer(lentils) > serve
      - steam(rice) > serve
    plan: *dal
  - dish: tray bake
    sketch: &tray-bake
      - slice(aubergine, pepper) > roast(pork) > serve(yoghurt)
      - steam(couscous) > serve
    plan: *tray-bake
