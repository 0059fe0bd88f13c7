"""What `fedids inspect` and `fedids site preview` print."""

from fedids.features.input_spec import InputSpec
from fedids.features.schema import FeatureSchema
from fedids.model import Model
from fedids.records import Records
from fedids_cli.terminal import say, show
from fedids_client.policy.preview import preview
from fedids_client.policy.sharing import Sharing
from fedids_client.policy.site_policy import Policy
from fedids_client.privacy.shared_values import ApprovedRecords
from fedids_report.summary import Table, left_out
from fedids_sim.local_schema import discover_alone


def describe_records(records: Records) -> None:
    discovered = discover_alone(records)
    global_schema = discovered.global_schema
    say(
        f"Format: {records.format}",
        f"Rows: {len(records):,}",
        f"Order: {_order(records.input_spec, global_schema.has_history)}",
    )
    source = "lists" if records.labels.distinct else "none found; name it with --label, or use --unlabelled"
    say(f"Label: {records.label_column or source}", *records.notes)
    classes = [
        [name, "attack" if position else "benign", f"{rows:,}"]
        for position, (name, rows) in enumerate(zip(global_schema.classes, global_schema.class_rows, strict=True))
        if rows
    ]
    show(Table("Classes", ["class", "kind", "rows"], classes))
    say(*discovered.notes())
    if classes and not global_schema.class_rows[0]:
        say("No class is known to be benign: name it with --benign.")
    show(_columns(global_schema.feature_schema))
    show(left_out(records.left_out | discovered.left_out))


def describe_model(model: Model) -> None:
    ensemble, fusion, (benign, attack) = model.ensemble, model.fusion, model.fusion.early_exit_probs
    say(
        f"Model for: {'flows from any sensor' if model.input_spec.kind == 'flows' else 'tables'}",
        f"Version: {model.version}",
        f"Order: {_order(model.input_spec, model.input_spec.has_hosts)}",
        f"Classes: {model.classes[0]} (benign), {', '.join(model.classes[1:])}",
        f"Alerts: above {model.alert_thresholds.threshold:.6g},"
        f" for a budget of {model.alert_thresholds.budget * 100:g}% false alarms",
        *model.alert_thresholds.caveats(),
        f"Fusion: {model.fusion.rule}. The first member decides alone above a probability of {benign:g} for benign"
        f" and of {attack:g} for an attack",
    )
    weights = dict(
        zip([*ensemble.classifiers, *ensemble.anomaly_members], [*fusion.weights, *fusion.anomaly_weights], strict=True)
    )
    sizes = {name: f"{len(forest.structures)} trees" for name, forest in ensemble.forests.items()}
    sizes |= {name: f"{len(network.graph) / 1e3:.0f} kB network" for name, network in ensemble.networks.items()}
    rows = [[name, size, f"{weights.get(name, 0):.3f}"] for name, size in sizes.items()]
    show(Table("Members", ["member", "size", "fusion weight"], rows))
    show(_columns(model.feature_schema))


def describe_approvals(sharing: Sharing, records: ApprovedRecords | None = None) -> None:
    """With the site's records, also what these hold today."""
    lines = [f"  classes: {', '.join([*sharing.benign, *sharing.attacks]) or 'none'}"]
    if sharing.columns:
        lines.append(f"  columns: {', '.join(sharing.columns)}")
    if sharing.standard_words:
        lines.append(f"  public names of protocols, services and states in: {', '.join(sharing.standard_words)}")
    values = sharing.values if records is None else preview(records).values
    lines += [f"  values of {column}: {', '.join(words)}" for column, words in values.items() if words]
    say("Only these names may leave this site. Check them; they are under [sharing] in site.toml:", *lines)
    if records is not None:
        _describe_not_shared(records)


def _describe_not_shared(records: ApprovedRecords) -> None:
    if records.not_shared:
        say("Not shared:", *(f"  {line}" for line in records.not_shared))


def describe_contribution(records: ApprovedRecords, policy: Policy) -> None:
    shown, min_sites = preview(records), policy.limits.min_sites
    say(
        f"This site would learn from {sum(shown.class_rows.values()):,} labelled rows"
        f" and {records.is_unlabelled.sum():,} unlabelled ones in: {records.source}",
        "No row, address or free text leaves it. This preview has sent nothing.",
        "",
        "The coordinator is told openly: the site's name and public keys, its version of fedids, its largest message,",
        "the names of the columns below, whether it has labels, whether its data can be used, which model it uses and",
        "that model's classes, and whether it refuses a request or a model, and why."
        + " Digests are on: also its counts of alerts, its drift and its health." * policy.detector.send_digests,
        "",
        f"All the rest is masked, and can be read only as a total over at least {min_sites} sites: the class names and",
        "counts below, what is listed for each column, changes to the networks, the shapes of decision trees,",
        "gradients, and counts of scores and errors. Where no other site has a class, its totals are this site's,",
        "although they do not say so. Every member receives the model.",
    )
    show(Table("Classes", ["name", "rows"], [[name, f"{rows:,}"] for name, rows in shown.class_rows.items()]))
    show(Table("Columns", ["column", "the most that is told"], [list(pair) for pair in shown.columns.items()]))
    show(left_out(records.left_out))
    _describe_not_shared(records)


def _order(input_spec: InputSpec, has_history: bool) -> str:
    if input_spec.time:
        return f"by {input_spec.time}" + (
            f", with history for each {input_spec.entity}" if input_spec.entity else ", without hosts"
        )
    return (
        "as the sensor wrote them, with history for each host"
        if has_history
        else "none, so the sequence models sit out"
    )


def _columns(feature_schema: FeatureSchema) -> Table:
    rows = [
        [column.name, column.kind, str(column.bins - (column.kind == "number"))] for column in feature_schema.columns
    ]
    return Table("Columns used", ["column", "kind", "bins"], rows)
