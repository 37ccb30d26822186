"""Tunes again on training cases, so that held-out cases have no part in the settings that answer them."""

from cbrkit.cases import CaseBase
from cbrkit.config import Config, ResolvedConfig
from cbrkit.cycle import Cycle
from cbrkit.learning.calibrated_cycles import build_calibrated_cycle
from cbrkit.learning.evaluation.splits import Refit
from cbrkit.reuse.adapters.boosted import list_boosted_adapters


def needs_retuning(config: Config) -> bool:
    """Return whether the config holds settings or trees that were learned from the cases."""
    return config.tuned is not None or bool(list_boosted_adapters(config.reuse))


def retune_on_cases(resolved_config: ResolvedConfig, cases: CaseBase) -> ResolvedConfig:
    from cbrkit.learning.tuning.tuner import retune_config  # loads kernels that an untuned engine does not need

    return retune_config(resolved_config, cases)


def create_retuning_refit(resolved_config: ResolvedConfig, profile: str | None) -> Refit:
    """Return a function that builds a cycle on training cases, and first tunes on them if the config is tuned.

    Later calls must pass supersets of the first one's cases. They tune again only when the cases have doubled.
    """
    retuned_config = resolved_config
    tuned_case_count = 0

    def refit(cases: CaseBase) -> Cycle:
        nonlocal retuned_config, tuned_case_count
        if needs_retuning(resolved_config.config) and len(cases) >= 2 * tuned_case_count:
            retuned_config, tuned_case_count = retune_on_cases(resolved_config, cases), len(cases)
        return build_calibrated_cycle(retuned_config, cases, profile)

    return refit
