package dev.bellows.optimizer.joins

import org.apache.spark.sql.catalyst.plans.logical.{Join, JoinHint, LogicalPlan}
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.execution.datasources.LogicalRelation

import dev.bellows.PlanSuite

/** Tests which plans each logical rule on joins rewrites, and which it must leave alone. */
class JoinRulesSuite extends PlanSuite {

  /** Applies a rule as if every table were too large for Spark to broadcast. */
  private def applyRule(
      rule: Rule[LogicalPlan],
      sql: String,
      maxBroadcast: String = "0"): LogicalPlan =
    withSettings(
      "spark.sql.autoBroadcastJoinThreshold" -> "1",
      "spark.bellows.maxBroadcastSize" -> maxBroadcast)(rule(optimized(sql)))

  /** The tables of the join that runs first. */
  private def firstJoinedTables(plan: LogicalPlan): Set[String] = {
    val lowest = plan.collect { case join: Join => join }.last
    lowest.collect { case table: LogicalRelation => table.catalogTable.get.identifier.table }.toSet
  }

  private val itemsThenDays =
    "FROM sales s JOIN items i USING (item) JOIN days d USING (day) WHERE month = 3"

  test("ReorderJoins joins the selective table first") {
    assert(
      firstJoinedTables(applyRule(ReorderJoins, s"SELECT name $itemsThenDays")) == Set(
        "sales",
        "days"))
  }

  test("ReorderJoins leaves joins whose condition can throw") {
    val plan =
      applyRule(ReorderJoins, s"SELECT name $itemsThenDays AND length(name) div amount > 1")
    assert(firstJoinedTables(plan) == Set("sales", "items"))
  }

  test("ReorderJoins leaves joins under a seeded value") {
    assert(firstJoinedTables(
      applyRule(ReorderJoins, s"SELECT name, rand(1) $itemsThenDays")) == Set("sales", "items"))
  }

  test("PostponeLookups moves a left join above a selective inner join") {
    val sql =
      "SELECT name FROM sales LEFT JOIN items USING (item) JOIN days USING (day) WHERE month = 3"
    assert(firstJoinedTables(optimized(sql)) == Set("sales", "items"))
    assert(firstJoinedTables(applyRule(PostponeLookups, sql)) == Set("sales", "days"))
  }

  test("BroadcastSmallSide hints a side only if its bound is within the limit") {
    def isHinted(limit: String) =
      applyRule(BroadcastSmallSide, "SELECT * FROM sales JOIN days USING (day)", limit).exists {
        case join: Join => join.hint != JoinHint.NONE
        case _ => false
      }
    assert(isHinted("1m") && !isHinted("1k"))
  }
}
