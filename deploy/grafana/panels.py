"""The few kinds of panel that the dashboards use. Queries are given by their legends."""

from collections.abc import Mapping, Sequence
from itertools import count

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models.common import BigValueColorMode, BigValueGraphMode, LegendDisplayMode
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    DataSourceRef,
    DataTransformerConfig,
    DynamicConfigValue,
    Threshold,
    ThresholdsMode,
    VariableOption,
    VariableRefresh,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = stat.Panel | table.Panel | timeseries.Panel

_SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
_TAG = "rubricstream"


def number(title: str, meaning: str, query: str, unit: str = "short", **colours: float) -> stat.Panel:
    """`colours` say where each begins, in rising order. The first one reaches down without end."""
    steps = [Threshold(value=at if place else None, color=name) for place, (name, at) in enumerate(colours.items())]
    thresholds = dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps or [Threshold(color="text")])
    panel = stat.Panel().title(title).description(meaning).unit(unit).datasource(_SOURCE).span(4).height(4)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])).thresholds(thresholds)
    panel.graph_mode(BigValueGraphMode.NONE).color_mode(BigValueColorMode.VALUE)
    return panel.with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())


def graph(title: str, meaning: str, queries: Mapping[str, str], unit: str = "short") -> timeseries.Panel:
    panel = timeseries.Panel().title(title).description(meaning).unit(unit).datasource(_SOURCE).span(12).height(8)
    panel.min(0).fill_opacity(8).legend(
        common.VizLegendOptions().show_legend(True).display_mode(LegendDisplayMode.LIST)
    )
    for place, (legend, query) in enumerate(queries.items()):
        panel.with_target(prometheus.Dataquery().ref_id(chr(ord("A") + place)).expr(query).legend_format(legend))
    return panel


def listing(title: str, meaning: str, columns: Mapping[str, tuple[str, str]], span: int = 12) -> table.Panel:
    """Each column is a query and a unit. Their results are joined by their labels, and sorted by the first."""
    panel = table.Panel().title(title).description(meaning).datasource(_SOURCE).span(span).height(8)
    for name, (query, unit) in columns.items():
        panel.with_target(prometheus.Dataquery().ref_id(name).expr(query).instant().format(PromQueryFormat.TABLE))
        panel.override_by_name(name, [DynamicConfigValue(id_val="unit", value=unit)])
    # Grafana adds the query's name to the column only when there are several.
    names = {f"Value #{name}" if len(columns) > 1 else "Value": name for name in columns}
    panel.with_transformation(DataTransformerConfig(id_val="merge", options={}))
    panel.with_transformation(
        DataTransformerConfig(id_val="organize", options={"excludeByName": {"Time": True}, "renameByName": names})
    )
    return panel.sort_by([common.TableSortByFieldState().display_name(next(iter(columns))).desc(True)])


def choice(label: str, metric: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(label).datasource(_SOURCE).query(f"label_values({metric}, {label})")
    variable.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED).multi(True).include_all(True).all_value(".*")
    return variable.current(VariableOption(selected=True, text="All", value="$__all"))


def board(
    name: str, title: str, rows: Mapping[str, Sequence[Panel]], *choices: dashboard.QueryVariable
) -> dashboard.Dashboard:
    built = dashboard.Dashboard(title).uid(f"rubricstream-{name}").tags([_TAG]).readonly()
    built.timezone("utc").time("now-3h", "now").refresh("30s").tooltip(DashboardCursorSync.CROSSHAIR)
    built.link(dashboard.DashboardLink("Dashboards").type(DashboardLinkType.DASHBOARDS).tags([_TAG]).keep_time(True))
    for variable in (dashboard.DatasourceVariable("datasource").type("prometheus"), *choices):
        built.with_variable(variable)
    ids = count(1)
    for heading, panels in rows.items():
        built.with_row(dashboard.Row(heading).id(next(ids)))
        for panel in panels:
            built.with_panel(panel.id(next(ids)))
    return built
