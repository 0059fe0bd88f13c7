"""site.toml: what a site uses, what it will do, and which models it takes."""

import glob
import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from fedids.errors import InputError, error_context
from fedids.limits import MAX_MESSAGE_BYTES
from fedids.records import Records
from fedids.records.labels.labels import USUAL_BENIGN, label_key
from fedids.records.loading import read_records
from fedids.storage.versioned_json import migrated
from fedids.types import Array, Strict
from fedids_client.policy.data_table import Data, data_fields
from fedids_client.policy.restricting import restricted, restricted_report
from fedids_client.policy.sharing import LoggedSharing, Sharing, federation_model, first_approvals
from fedids_client.privacy.shared_values import ApprovedRecords
from fedids_client.state import analyst_labels, kept_attacks
from fedids_client.state.daemon_state import lists_have_matched
from fedids_protocol.errors import ProtocolError
from fedids_protocol.messages import HealthReport, RoundRequest
from fedids_protocol.queries import adaboost, begin, evaluation, gbdt, neural, schema
from fedids_protocol.secagg.masking import reply_sizes
from fedids_protocol.settings import toml_values, validated

FILE_NAME = "site.toml"
# A site refuses every other kind of question. Before adding one, check what its answer tells of the site's rows.
ANSWERED = frozenset(
    {
        schema.ListNames,
        schema.ProfileColumns,
        schema.CountClasses,
        schema.ListValues,
        schema.CountValues,
        schema.Histograms,
        schema.CountBins,
        schema.CountFlagged,
        begin.Begin,
        neural.TrainNetwork,
        neural.UseEncoders,
        neural.FitReadout,
        gbdt.ProposeTrees,
        gbdt.AddTrees,
        gbdt.FitLeaves,
        gbdt.ResumeGbdt,
        gbdt.WeighLeaves,
        gbdt.SetAside,
        gbdt.CountLeaves,
        adaboost.WeighBins,
        adaboost.WeighPatterns,
        evaluation.TryModel,
        evaluation.TryEarlyExits,
        evaluation.FitFusion,
        evaluation.TryFusions,
        evaluation.ViewScores,
        evaluation.Evaluate,
    }
)


class DetectorPolicy(Strict):
    state: str = "."
    use_sample: bool = False
    send_digests: bool = False


class Limits(Strict):
    min_sites: int = Field(3, ge=1)
    max_trips: int = Field(2_000, ge=1)
    max_rows_a_round: int = Field(100_000, ge=1)
    max_trees: int = Field(2_000, ge=1)
    max_message_mb: float = Field(MAX_MESSAGE_BYTES / 1e6, gt=0)
    modules: list[str] = Field(default_factory=list)


class Acceptance(Strict):
    needs_approval: bool = False
    max_fall_in_caught: float = Field(0.1, ge=0, le=1)
    max_fall_in_named: float = Field(0.02, ge=0, le=1)
    max_rise_in_false_alarms: float = Field(0.002, ge=0, le=1)
    max_factor_in_incidents: float = Field(2.0, ge=1)


def _without_sharing(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 lists nothing. What it approved can be told only from the site's data: see `Policy.approvals`."""
    return {"sharing": None} | fields


class Policy(Strict):
    data: Data
    classes: dict[str, str] = Field(default_factory=dict)
    detector: DetectorPolicy = DetectorPolicy()
    limits: Limits = Limits()
    models: Acceptance = Acceptance()
    sharing: Sharing | None = None  # None until it has first been listed.

    @classmethod
    def read(cls, folder: Path) -> Self:
        fields = toml_values(folder / FILE_NAME)
        with error_context(folder / FILE_NAME):
            fields = migrated(fields, [_without_sharing])
            del fields["format_version"]
            if isinstance(fields.get("data"), dict):
                fields["data"] = data_fields(fields["data"])
            policy = validated(cls, {"sharing": {}} | fields)  # Deleting the table approves nothing.
        return policy.model_copy(update={"sharing": policy.sharing and policy._with_new_names(policy.sharing)})

    def _with_new_names(self, sharing: Sharing) -> Sharing:
        """Whoever renames a class under `[classes]` has chosen the new name for the federation."""
        for old, new in self.classes.items():
            sharing = sharing.with_class(new, is_benign=self.is_benign(old) or self.is_benign(new))
        return sharing

    def records(self, folder: Path) -> Records:
        """Only these files are ever opened: no message can name another."""
        data = self.data
        for pattern in data.files:
            if not (folder / pattern).exists() and not glob.glob(pattern, root_dir=folder):  # noqa: PTH207
                raise InputError(f"{folder / pattern}: no such file")
        choices = replace(
            data,
            incidents=folder / data.incidents if data.incidents else None,
            alerts=[folder / path for path in data.alerts],
            class_names=self.classes,
            incidents_have_matched=lists_have_matched(folder, self.lists_checksum(folder)),
        )
        return read_records([folder / pattern for pattern in data.files], choices, needs_labels=True)

    def lists_checksum(self, folder: Path) -> str:
        """It changes with the list of incidents, and with which files are labelled by which lists."""
        incidents = b""
        if self.data.incidents:
            with error_context(folder / self.data.incidents):
                incidents = (folder / self.data.incidents).read_bytes()
        paths = json.dumps([self.data.files, self.data.alerts], default=str)
        return hashlib.sha256(paths.encode() + incidents).hexdigest()

    def own_records(self, folder: Path) -> tuple[ApprovedRecords, Array]:
        """As a training may see them, with those that analysts have marked, and which those are."""
        records, state = self.records(folder), folder / self.detector.state
        approvals, model = self.approvals(folder, records), federation_model(folder)
        if not self.data.unlabelled or self.data.incidents or self.data.alerts:
            records = kept_attacks.with_kept(records, folder, self.classes)
        if self.detector.use_sample:
            records = analyst_labels.with_sample(records, state)
        benign = [*self.data.benign, *approvals.benign, *model.classes[:1]]
        records, is_marked = analyst_labels.with_verdicts(records, state, self.classes, benign)
        approved = restricted(records, is_marked, approvals, model, analyst_labels.withdrawn_classes(state))
        return approved, is_marked & (approved.labels.index >= 0)

    def approvals(self, folder: Path, records: Records | None = None) -> Sharing:
        """`records` are those of its files, if they are at hand."""
        if listed := self.sharing or LoggedSharing.of(folder):  # The second, where site.toml could not be written.
            return listed
        return first_approvals(self.records(folder) if records is None else records, federation_model(folder))

    def approved_report(self, folder: Path, health_report: HealthReport | None) -> HealthReport | None:
        return health_report and restricted_report(health_report, self.sharing or Sharing(), federation_model(folder))

    def is_benign(self, class_name: str) -> bool:
        return label_key(class_name) in map(label_key, self.data.benign or USUAL_BENIGN)

    def hides_labels(self, request: RoundRequest) -> bool:
        return len(request.labelled_sites) >= self.limits.min_sites

    def check(self, request: RoundRequest, earlier_rounds: int, rows: int) -> None:
        limits = self.limits
        if any(type(query) not in ANSWERED for query in request.queries):
            raise ProtocolError("it does not answer this kind of question")
        if len(request.cohort) < limits.min_sites:
            raise ProtocolError(
                f"a cohort of {len(request.cohort)} is too small: its policy has min_sites = {limits.min_sites}"
            )
        if not self.data.unlabelled and not self.hides_labels(request):
            raise ProtocolError(
                f"only {len(request.labelled_sites)} sites have labels, and those without do not hide its own:"
                f" its policy has min_sites = {limits.min_sites}"
            )
        asked = [("max_trips", earlier_rounds + 1), ("max_message_mb", sum(reply_sizes(request.sums())) / 1e6)]
        for query in request.queries:
            match query:
                case begin.Begin(settings=settings):
                    if unlisted := set(settings.outside_members) - set(limits.modules):
                        raise ProtocolError(f"its policy does not list {min(unlisted)[:80]} under modules")
                    asked.append(("max_rows_a_round", round(settings.networks.local_epochs * rows)))
                    asked.append(("max_rows_a_round", settings.networks.local_steps * settings.networks.batch_rows))
                    asked.append(("max_trees", settings.heads.generations * settings.heads.trees))
                case gbdt.ProposeTrees():
                    asked.append(("max_trees", sum(query.trees.values())))
                case neural.TrainNetwork(sites=list(sites)) if len({*sites} & {*request.cohort}) < limits.min_sites:
                    raise ProtocolError(f"too few sites take part in a round for min_sites = {limits.min_sites}")
                case gbdt.AddTrees() | gbdt.ResumeGbdt() | gbdt.CountLeaves():
                    asked.append(("max_trees", len(query.column)))
        for limit, amount in asked:
            if amount > getattr(limits, limit):
                # The number of its rows is not for the coordinator to know.
                told = "more" if limit == "max_rows_a_round" else f"{amount:,}"
                raise ProtocolError(f"it was asked for {told}, and its policy has {limit} = {getattr(limits, limit):,}")

    def as_toml(self) -> str:
        """In version 1, without `[sharing]`. `approvals.approve_first` adds that."""
        values = self.detector.model_dump() | self.limits.model_dump() | self.models.model_dump()
        values["files"] = self.data.files
        template = (Path(__file__).parent / "site.toml.template").read_text()
        # JSON's strings, numbers, booleans and lists are also TOML's.
        as_toml = {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
        return template.format(data_options=self.data.options_as_toml(), **as_toml)
