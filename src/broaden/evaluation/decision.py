"""An evaluation's results, with the setting that they lead to."""

from broaden.evaluation.choice import Chooser
from broaden.evaluation.commands import Origin
from broaden.evaluation.exposure import provider_shares
from broaden.evaluation.measuring import Bench
from broaden.evaluation.recommendation import Recommendation
from broaden.evaluation.results import Results
from broaden.evaluation.rule_costs import rule_costs
from broaden.evaluation.tables import Row
from broaden.io.rules import with_rules_read


class Decision(Results):
    """The results, and what follows from the recommended setting."""

    recommendation: Recommendation
    rule_costs: list[Row]  # at the recommended setting

    def decide(self, bench: Bench, origin: Origin) -> None:
        budget = self.about["max_loss"]
        self.choice = Chooser(self, bench.seed).choice()
        self.recommendation = Recommendation.of(self, self.choice, budget, origin)
        shipped = bench.model.settings(with_rules_read(self.recommendation.settings))
        self.rule_costs = rule_costs(shipped, bench.accuracy)
        for setting, point in enumerate(self.points):
            point["recommended"] = int(setting == self.choice.setting)

    @property
    def providers(self) -> list[Row]:
        if (column := self.about["reach_by"]) is None:
            return []
        plain, counts = self.folds[0].counts[[0, self.choice.setting]]
        return provider_shares(self.data, column, counts, plain=plain)
