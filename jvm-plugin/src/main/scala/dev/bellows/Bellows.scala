package dev.bellows

import org.apache.spark.sql.{Dataset, SparkSession}

import dev.bellows.explain.{Preview, Recording, Report}
import dev.bellows.plugin.ReferenceTables

/** What users call, from Scala or Java, or from Python through `spark._jvm`. */
object Bellows {

  /** Prints [[explainString]]. */
  def explain(query: Dataset[_]): Unit = println(explainString(query))

  /**
   * Without running the query: its plan with native nodes, the reason for each operator that stays
   * on Spark, and each native run's fused operators with their Cranelift IR. AQE may still change it.
   */
  def explainString(query: Dataset[_]): String = Preview(query.queryExecution)

  /** After running the query: its operators, where each ran and why, and their metrics, as JSON. */
  def report(query: Dataset[_]): String = Report(query.queryExecution.executedPlan)

  /** The same for all that a session runs from now on, writes included. */
  def record(session: SparkSession): Recording = new Recording(session)

  /** The settings, operators and functions of this build, as Markdown. */
  def reference(): String = ReferenceTables.markdown
}
