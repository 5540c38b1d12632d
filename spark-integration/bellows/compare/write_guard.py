"""Refuses a user's statement unless all that it can change is in the engine's scratch folder.

Every engine runs every statement, so a write to a real table would be made several times. Only
what is listed here passes. Statements are checked as parsed, because analysing some runs them.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

from pyspark.sql import SparkSession

from bellows.compare.plans import items

# Spark's classes for statements that change only the session.
_READS = re.compile(
    "(Show|Describe|Explain|Cache|Uncache|ClearCache|Refresh|AddJars|AddFiles).*"
    "|(Set|Reset|SetCatalog|SetNamespace|CreateView|CreateFunction|DropFunction)Command"
    "|CreateTempViewUsing|SetCatalogAndNamespace|(Create|Set|Drop)Variable"
)
# Those that change a table, and their methods that give it.
_TARGETS = {
    "InsertIntoStatement": "table",
    "MergeIntoTable": "targetTable",
    "UpdateTable": "table",
    "DeleteFromTable": "table",
    "TruncateTable": "table",
    "AddColumns": "table",
    "AnalyzeTable": "child",
    "AnalyzeColumn": "child",
}
_CREATES = {"CreateTable", "CreateTableAsSelect", "ReplaceTable", "ReplaceTableAsSelect"}
# Dropping a table deletes files only if the catalogue manages it.
_ENTRIES = {"CreateView", "DropView", "DropTable", "CreateNamespace", "DropNamespace"}
# Not commands to Spark's parser, but they write, or run other statements.
_OTHER_WRITES = re.compile("InsertIntoDir|Compound.*|.*ExecuteImmediate.*|Call")

_FILE_FORMATS = {"parquet", "orc", "csv", "json", "text", "avro", "xml"}
_DELTA_CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"


class RefusedError(Exception):
    pass


def _name(target: Any) -> list[str]:
    """Empty unless it is written out, as `IDENTIFIER(...)` is not."""
    while target.nodeName() == "SubqueryAlias":
        target = target.child()
    method = next((own for own in ("multipartIdentifier", "nameParts") if own in dir(target)), None)
    return items(getattr(target, method)()) if method else []


class WriteGuard:
    """For a session whose warehouse is the scratch folder. `views` are the read-only `--table`s."""

    def __init__(self, spark: SparkSession, views: Collection[str]) -> None:
        self.spark, self.state = spark, spark._jsparkSession.sessionState()
        self.views = {name.lower(): self._view(name) for name in views}
        classes = getattr(spark._jvm, "java.lang.Class")
        package = "org.apache.spark.sql.catalyst.plans.logical"
        self.commands = [
            classes.forName(f"{package}.{own}") for own in ("Command", "ParsedStatement")
        ]

    def check(self, sql: str) -> None:
        for node in self._nodes(self.state.sqlParser().parsePlan(sql)):
            if not self._is_harmless(node):
                raise RefusedError(
                    "refused, as it could change data outside the scratch folder, once for each "
                    "engine. Write to a table that the script creates without a LOCATION: "
                    + " ".join(sql.split())[:200]
                )

    def _nodes(self, plan: Any) -> Iterator[Any]:
        yield plan
        if plan.nodeName() == "PlanWithUnresolvedIdentifier":
            # It stands for a statement that `IDENTIFIER(...)` will name, so give it an unsafe name.
            jvm: Any = self.spark._jvm
            built = plan.planBuilder().apply(jvm.PythonUtils.toSeq(["?"]), plan.children())
            yield from self._nodes(built)
        for child in items(plan.children()):
            yield from self._nodes(child)

    def _is_harmless(self, node: Any) -> bool:
        kind = node.nodeName()
        if kind in _TARGETS:
            return self._is_scratch_table(_name(getattr(node, _TARGETS[kind])()))
        if kind in _CREATES:
            return self._is_in_memory(_name(node.name())) and self._stores_in_scratch(node)
        if kind in _ENTRIES:
            is_placed = kind == "CreateNamespace" and node.properties().contains("location")
            return self._is_in_memory(_name(node.children().head())) and not is_placed
        is_command = any(own.isInstance(node) for own in self.commands)
        if kind in ("CreateFunctionCommand", "DropFunctionCommand"):
            return bool(node.isTemp())
        return bool(_READS.fullmatch(kind)) or not (is_command or _OTHER_WRITES.fullmatch(kind))

    def _view(self, name: str) -> Any:
        return self.state.catalog().getRawTempView(name)

    def _is_in_memory(self, name: list[str]) -> bool:
        """Whether a name is in Spark's own catalogue, which ends with the engine."""
        conf = self.spark.conf
        parts = name[1:] if name[:1] == ["spark_catalog"] else name
        return (
            len(parts) in (1, 2)
            and all(re.fullmatch(r"\w+", part) for part in parts)
            and conf.get(f"spark.sql.catalog.{parts[0]}", None) is None
            and conf.get("spark.sql.catalogImplementation") == "in-memory"
            and conf.get("spark.sql.catalog.spark_catalog", None)
            in (None, "builtin", _DELTA_CATALOG)
            and self.spark.catalog.currentCatalog() == "spark_catalog"
        )

    def _is_scratch_table(self, name: list[str]) -> bool:
        if len(name) == 1 and (view := self._view(name[0])).isDefined():
            # Spark itself refuses to write to these.
            return bool(view.equals(self.views.get(name[0].lower())))
        dotted, catalog = ".".join(name), self.spark.catalog
        return (
            self._is_in_memory(name)
            and catalog.tableExists(dotted)
            and catalog.getTable(dotted).tableType == "MANAGED"
        )

    def _stores_in_scratch(self, create: Any) -> bool:
        spec = create.tableSpec()
        given = spec.provider()
        provider = (
            given.get() if given.isDefined() else self.spark.conf.get("spark.sql.sources.default")
        ) or ""
        # A plain CREATE TABLE of files or of JDBC only names them, for queries to read.
        if create.nodeName() == "CreateTable" and provider.lower() in {*_FILE_FORMATS, "jdbc"}:
            return True
        options = [pair._1().lower() for pair in items(spec.optionExpression().options())]
        has_path = spec.location().isDefined() or "path" in options
        return provider.lower() in {*_FILE_FORMATS, "delta"} and not has_path
