"""What the stored state means for calls on this router. Nothing here waits for the store."""

from skillway_router.fleet.catalog import Catalog, Standing
from skillway_router.rollouts import transitions
from skillway_router.rollouts.judge import Judge
from skillway_router.rollouts.state import WHOLE_SERVICE, ServiceState, load_contract

Weights = dict[str, float]


class Traffic:
    def __init__(self, catalog: Catalog) -> None:
        self.judges: dict[str, Judge] = {}  # Those of the rollouts that are getting calls.
        self.states: dict[str, ServiceState] = {}
        self._catalog = catalog
        self._weights: dict[str, tuple[Weights, Weights]] = {}

    def weights(self, name: str, configured: Weights) -> Weights:
        if (state := self.states.get(name)) is None:
            return configured
        cached = self._weights.get(name)
        if cached is None or cached[0] is not configured:
            cached = self._weights[name] = configured, state.weights_over(configured)
        return cached[1]

    def apply(self, name: str, state: ServiceState, judge: Judge | None) -> None:
        rollout = state.live_rollout
        if rollout and judge and judge.alarm:  # At once, whether or not the store can be told.
            state, rollout = transitions.roll_back(state, rollout, judge.alarm).state, None
        if rollout and judge:
            judge.follow(rollout)
            self.judges[name] = judge
        else:
            self.judges.pop(name, None)
        self.states[name] = state
        self._weights.pop(name, None)
        standing = Standing(
            stable=state.stable,
            candidate=rollout.candidate if rollout else None,
            shadowing=rollout is not None and rollout.phase == "shadowing",
            rolled_back=frozenset(state.rolled_back),
            disabled=frozenset(state.disabled),
            wholly_disabled=WHOLE_SERVICE in state.disabled,
        )
        documents = (state.stable_contract, rollout.candidate_contract if rollout else None)
        self._catalog.set_standing(
            name, standing, [load_contract(each) for each in documents if each]
        )
