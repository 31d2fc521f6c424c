"""Chooses the points to measure, with Optuna's tree-structured Parzen estimator."""

import math
import random
import shutil
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from openrdu.errors import Error
from openrdu.explore.executors import Executor
from openrdu.explore.points import Point, Settings, Store, measure
from openrdu.explore.results import Findings, describe
from openrdu.explore.study import Study

# The estimator often repeats a good point. After this many tries, a point is drawn at random.
_PROPOSALS = 8
_MOST_DRAWS = 20_000
# Above the logarithm of any float, so a point without measurements ranks last.
_WORST = 1e3
_FEWEST_RANKED = 8


def _key_of(settings: Settings) -> frozenset[tuple[str, str]]:
    return frozenset(settings.items())


class Proposer:
    """Gives each point once, and none whose area or peak power is over its limit."""

    def __init__(self, study: Study) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.study = study
        self.distributions: dict[str, BaseDistribution] = {
            each.name: IntDistribution(0, len(each.values) - 1)
            if each.is_ordered
            else CategoricalDistribution(range(len(each.values)))
            for each in study.variables
        }
        self.model = optuna.create_study(
            directions=["minimize"] * len(study.minimize),
            sampler=optuna.samplers.TPESampler(seed=study.seed, multivariate=True),
        )
        self._random = random.Random(study.seed)
        self._seen: set[frozenset[tuple[str, str]]] = set()

    def holds(self, point: Point) -> bool:
        """Whether the point lies in the study's space."""
        variables = self.study.variables
        return len(point.settings) == len(variables) and all(
            point.settings.get(each.name) in each.values for each in variables
        )

    def learn(self, point: Point) -> None:
        self._seen.add(_key_of(point.settings))
        figures = point.figures
        # In logarithms, so that no objective's unit or outlier rules the others.
        values = [math.log(figures.get(name) or math.ulp(0)) for name in self.study.minimize]
        places = {v.name: v.values.index(point.settings[v.name]) for v in self.study.variables}
        trial = optuna.trial.create_trial(
            params=places,
            distributions=self.distributions,
            values=values if point.measurements else [_WORST] * len(values),
            constraints={"limits": _WORST if point.error else point.excess(self.study.limits)},
        )
        self.model.add_trial(trial)

    def propose(self) -> Point | None:
        """None if no point is left, or none could be found."""
        for attempt in range(_MOST_DRAWS):
            if len(self._seen) == self.study.size:
                break
            settings = self._estimate() if attempt < _PROPOSALS else self._draw()
            if _key_of(settings) in self._seen:
                continue
            self._seen.add(_key_of(settings))
            point = Point.of(self.study, settings)
            if not point.excess(self.study.limits):
                return point
            if attempt < _PROPOSALS:
                self.learn(point)
        return None

    def _estimate(self) -> Settings:
        trial = self.model.ask(self.distributions)
        self.model.tell(trial, state=optuna.trial.TrialState.FAIL)
        return {each.name: each.values[trial.params[each.name]] for each in self.study.variables}

    def _draw(self) -> Settings:
        return {each.name: self._random.choice(each.values) for each in self.study.variables}


def rank_keys(study: Study, points: Sequence[Point]) -> dict[str, dict[str, float]]:
    """For each objective, how much each key decides whether a point is among its best quarter."""
    proposer = Proposer(study)
    measured = [point for point in points if point.measurements]
    for point in measured:
        proposer.learn(point)
    if len(measured) < _FEWEST_RANKED:
        return {}
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
    # The evaluator warns that it takes each target as one to minimize, which is right here.
    with warnings.catch_warnings(action="ignore"):
        return {
            name: optuna.importance.get_param_importances(
                proposer.model, evaluator=evaluator, target=partial(_value_of, index)
            )
            for index, name in enumerate(study.minimize)
        }


def _value_of(index: int, trial: optuna.trial.FrozenTrial) -> float:
    return float(trial.values[index])


class _Run:
    def __init__(self, study: Study, folder: Path, show: Callable[[str], None]) -> None:
        self.study, self.show = study, show
        self.store, self.proposer = Store(study, folder), Proposer(study)
        self.wanted = min(study.trials, study.size)
        self.saved = self.store.load()
        self.start = next((point for point in self.saved if not point.settings), None)
        self.points = [point for point in self.saved if self.proposer.holds(point)]
        self.count = len(self.saved)
        for point in self.points:
            self.proposer.learn(point)
        if self.points:
            show(f"Going on from {len(self.points)} points that were measured earlier")

    def measure_the_rest(self, executor: Executor, jobs: int, scratch: Path) -> None:
        """Results are taken in order, so a seed and a number of jobs give the same points."""
        measurers = {}
        for index, (name, workload) in enumerate(self.study.workloads.items()):
            self.show(f"Reading {name}")
            (folder := scratch / str(index)).mkdir()
            try:
                measurers[name] = workload.prepare(self.study.arch, folder)
            except Error as error:
                raise Error(f"{name}: {error}") from error
        left = self.wanted - len(self.points)
        job = partial(measure, measurers=measurers, scratch=scratch)
        with executor(job, jobs, scratch) as submit:
            waiting = deque([] if self.start else [submit(Point.of(self.study, {}))])
            while left > 0 or waiting:
                if left <= 0 or len(waiting) >= 2 * jobs:
                    self._record(waiting.popleft()())
                elif point := self.proposer.propose():
                    waiting.append(partial(_same, point) if point.error else submit(point))
                    left -= 1
                else:
                    left = 0

    def _record(self, point: Point) -> None:
        point = replace(point, number=self.count)
        self.count += 1
        self.store.save(point)
        if not point.settings:
            self.start = point
            self.show(f"{self.study.arch} as it is: {describe(point)}")
            return
        self.points.append(point)
        self.proposer.learn(point)
        self.show(f"[{len(self.points)}/{self.wanted}] {describe(point)}")


def _same(point: Point) -> Point:
    return point


def explore(
    study: Study, folder: Path, executor: Executor, jobs: int, show: Callable[[str], None]
) -> Findings:
    run = _Run(study, folder, show)
    scratch = folder / ".explore-scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    if len(run.points) < run.wanted or not run.start:
        scratch.mkdir()
        try:
            run.measure_the_rest(executor, jobs, scratch)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    assert run.start
    return Findings(study, run.start, run.points, rank_keys(study, run.points), run.saved)
