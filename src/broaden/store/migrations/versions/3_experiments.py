"""Experiments, with those that the logged lists tell of; shelves and feeds; and each event's quantity."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, Integer, Text

from broaden.store.experiments import inferred_experiments

revision = "3"
down_revision = "2"


def upgrade() -> None:
    experiments = op.create_table(
        "broaden_experiments",
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("arms", JSON, nullable=False),
        Column("seed", Integer, nullable=False),
        Column("started", Double, nullable=False),
        Column("ended", Double),
    )
    # The scan comes first, since the new columns lock readers out until the commit.
    op.bulk_insert(experiments, inferred_experiments(op.get_bind()))
    op.add_column("broaden_events", Column("quantity", Double))
    op.add_column("broaden_impressions", Column("experiment", Integer))
    op.add_column("broaden_impressions", Column("shelf", Text))
    op.add_column("broaden_showings", Column("digest", BigInteger))
    op.drop_index("broaden_showings_once")
    op.create_index("broaden_showings_once", "broaden_showings", ["user_id", "period", "digest"], unique=True)
