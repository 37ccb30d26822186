"""The command `cbrkit-rules`."""

import argparse
from collections.abc import Sequence

import cbrkit
from cbrkit_inducers.learners import C45, ID3, tree_of

LEARNERS: dict[str, type[ID3 | C45]] = {"id3": ID3, "c45": C45}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("cbrkit-rules", description="Print a case base's decision tree as rules.")
    parser.add_argument("config", help="the YAML file")
    parser.add_argument("--use", choices=list(LEARNERS), help="the learner; by default the config's, else c45")
    parser.add_argument("--trust", action="store_true", help="run the local plugin files that the config lists")
    options = parser.parse_args(arguments)
    learner = LEARNERS[options.use]() if options.use else None
    try:
        print(tree_of(cbrkit.load(options.config, trust=options.trust), learner))
    except cbrkit.Error as error:
        parser.exit(2, f"{error}\n")
