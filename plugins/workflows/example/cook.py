"""Runs one cycle (retrieve, reuse, revise, retain), and then a second query."""

from pathlib import Path

import cbrkit

CONFIG_PATH = Path(__file__).with_name("recipes.yaml")


def print_answer(title: str, answer: cbrkit.Answer) -> None:
    print(f"{title}\n  retrieved: {answer.matches[0].case.id}")
    for adjustment in answer.proposal.adaptations[0].adjustments:
        print(f"  reused: {adjustment.reason}")
    for remark in answer.proposal.remarks:
        print(f"  revised: {remark.rpartition(': ')[2]}")
    print(f"  plan: {answer.solution['plan']}")


def main() -> None:
    engine = cbrkit.load(CONFIG_PATH, store={"use": "memory"})
    query = {"sketch": "chop(lettuce) > toss(chicken)", "without": ["dairy"]}

    answer = engine.solve(query)
    print_answer("A chicken salad without dairy", answer)

    actual_plan = "chop(lettuce, tomato) > toss > serve; grill(chicken) > slice > toss"
    for id in ("chicken salad", "the same again"):
        result = engine.learn(query, {"plan": actual_plan}, id=id)
        print(f"{'Retained' if result.retained else 'Not retained'}: {result.reason}")

    print_answer("Next time, with pork", engine.solve({"sketch": "grill(pork) > toss; chop(lettuce) > toss"}))


if __name__ == "__main__":
    main()
