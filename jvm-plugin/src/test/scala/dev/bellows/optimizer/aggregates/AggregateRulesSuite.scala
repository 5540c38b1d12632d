package dev.bellows.optimizer.aggregates

import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan
import org.apache.spark.sql.catalyst.rules.Rule

import dev.bellows.PlanSuite

/** Tests which plans each logical rule on aggregates rewrites, and which it must leave alone. */
class AggregateRulesSuite extends PlanSuite {
  private def assertRewrites(rule: Rule[LogicalPlan], from: String, to: String): Unit = {
    val (actual, expected) = (rule(optimized(from)), optimized(to))
    assert(actual.sameResult(expected), s"\n$actual\n$expected")
  }

  private def assertUnchanged(rule: Rule[LogicalPlan], sql: String): Unit =
    assertRewrites(rule, sql, sql)

  private def byDay(aggregate: String) = s"SELECT day, $aggregate FROM sales GROUP BY day"

  test("FilterToCase moves a filter into the argument") {
    assertRewrites(
      FilterToCase,
      byDay("sum(amount) FILTER (WHERE id > 3)"),
      byDay("sum(CASE WHEN id > 3 THEN amount END)"))
  }

  test("FilterToCase leaves a function that sees nulls") {
    assertUnchanged(FilterToCase, byDay("first(amount) FILTER (WHERE id > 3)"))
  }

  test("FilterByGroup decides a filter on the keys once for each group") {
    assertRewrites(
      FilterByGroup,
      byDay("max(amount) FILTER (WHERE day > 3)"),
      byDay("CASE WHEN day > 3 THEN max(amount) END"))
  }

  test("FilterByGroup leaves an argument that could throw in the other groups") {
    assertUnchanged(FilterByGroup, byDay("max(id div amount) FILTER (WHERE day > 3)"))
  }

  test("PivotToCase removes Spark's PivotFirst") {
    val plan = optimized(
      "SELECT * FROM (SELECT day, item, amount FROM sales) PIVOT (sum(amount) FOR day IN (1, 2))")
    assert(
      plan.toString.contains("pivotfirst") && !PivotToCase(plan).toString.contains("pivotfirst"))
  }

  test("MergeAggregates shares a scan, unless a filter can throw") {
    def scans(filter: String) =
      MergeAggregates(optimized(s"""SELECT * FROM (SELECT sum(amount) FROM sales WHERE day = 1),
         |              (SELECT max(amount) FROM sales WHERE $filter)""".stripMargin))
        .collectLeaves()
        .length
    assert(scans("day = 2") == 1)
    assert(scans("day div amount = 2") == 2)
  }

  test("a rule is switched off by its name") {
    withSettings("spark.bellows.excludedRules" -> "PivotToCase, FilterToCase") {
      assertUnchanged(FilterToCase, byDay("sum(amount) FILTER (WHERE id > 3)"))
    }
  }
}
