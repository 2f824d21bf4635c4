"""`Evaluation`: the public face of what `evaluate` found."""

import os
from typing import Generic

from broaden import metrics
from broaden.errors import choose
from broaden.evaluation.decision import Decision
from broaden.evaluation.exposure import never_shown
from broaden.evaluation.tables import Row, table_of_rows, table_of_users
from broaden.options import Frame, Path


class Evaluation(Generic[Frame]):
    """The result of `evaluate`. Tables are of the kind that went in.

    Attributes
    ----------
    recommendation
        The setting to ship: its `settings`, `command` and `code`, and its `plain` and `recommended` figures.
    rule_costs : list of dict
        What each rule does to accuracy.
    baselines, rating_accuracy : dict
        The accuracy of the popular and the trending items, and a rating predictor's errors.
    about : dict
        What was held out, and what the figures were judged by.
    """

    def __init__(self, found: Decision, kind: str) -> None:
        self._found, self._kind = found, kind
        self.recommendation, self.rule_costs = found.recommendation, found.rule_costs
        self.baselines, self.rating_accuracy, self.about = found.baselines, found.rating_accuracy, found.about

    @property
    def table(self) -> Frame:
        """For each method, diversity at 0, 1, 2, 5 and 10% loss of accuracy."""
        return table_of_rows(self._found.trade_off, self._kind)

    @property
    def sweep(self) -> Frame:
        """Every metric at every setting."""
        return table_of_rows(self._found.points, self._kind)

    def per_user(self, method: str = "plain", at: float = 0) -> Frame:
        """Each user's metrics with `method` at the dial value `at`."""
        setting = self._found.setting(method, at)
        values = {name: values[setting] for name, values in self._found.values.items()}
        return table_of_users(self._found.folds[0].split.ids.take(self._found.users), values, self._kind)

    def compare(
        self, method: str, at: float, metric: str = "ild", against: tuple[str, float] = ("plain", 0)
    ) -> metrics.Comparison:
        """Compare `method` at the dial value `at` with `against`, another such pair, on the same users.

        The result has the `difference` and `change` in `metric` with their intervals, and a `p_value`.
        """
        values = choose("metric", metric, self._found.values)
        return metrics.compare(values[self._found.setting(*against)], values[self._found.setting(method, at)])

    @property
    def providers(self) -> list[Row]:
        """With `reach_by`, each provider's share of the slots, by what the recommended setting adds to it."""
        return self._found.providers

    @property
    def never_shown(self) -> list[Row]:
        """The providers that the recommended setting's lists do not show."""
        return never_shown(self.providers)

    def report(self, path: Path) -> None:
        """Write one HTML page that works offline."""
        from broaden.evaluation.report import write_report  # Matplotlib is slow to import

        write_report(self._found, os.fspath(path))
