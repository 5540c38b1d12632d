package dev.bellows

import java.nio.file.Files

import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.catalyst.expressions.Expression
import org.apache.spark.sql.catalyst.plans.logical.{LogicalPlan, Project}
import org.apache.spark.sql.internal.SQLConf
import org.scalatest.funsuite.AnyFunSuite

/**
 * A base for tests on Catalyst's plans. The session has no Bellows rules, so a test applies the one
 * that it is about. Parquet tables: `sales(id, day, item, amount)` has 40,000 rows, `items(item,
 * name)` 4,000 and `days(day, month)` 400.
 */
abstract class PlanSuite extends AnyFunSuite {
  protected def spark: SparkSession = PlanSuite.session

  protected def conf: SQLConf = spark.sessionState.conf

  protected def optimized(sql: String): LogicalPlan = spark.sql(sql).queryExecution.optimizedPlan

  /** The expressions of a select list over `sales`. */
  protected def expressions(selectList: String): Seq[Expression] =
    optimized(s"SELECT $selectList FROM sales").asInstanceOf[Project].projectList

  protected def withSettings[T](settings: (String, String)*)(body: => T): T = {
    settings.foreach { case (key, value) => spark.conf.set(key, value) }
    try body
    finally settings.foreach { case (key, _) => spark.conf.unset(key) }
  }
}

private object PlanSuite {
  lazy val session: SparkSession = {
    val warehouse = Files.createTempDirectory("bellows-unit").toFile
    sys.addShutdownHook(org.apache.commons.io.FileUtils.deleteQuietly(warehouse): Unit)
    val spark = SparkSession
      .builder()
      .master("local[1]")
      .config("spark.ui.enabled", "false")
      .config("spark.sql.ansi.enabled", "true")
      .config("spark.sql.warehouse.dir", warehouse.getPath)
      .getOrCreate()
    Seq(
      ("sales", "id, int(id % 400) AS day, int(id % 4000) AS item, int(id % 97) AS amount", 40000),
      ("items", "int(id) AS item, repeat('x', int(id % 50)) AS name", 4000),
      ("days", "int(id) AS day, int(id div 10) AS month", 400)
    ).foreach { case (table, columns, rows) =>
      spark.sql(s"CREATE TABLE $table USING parquet AS SELECT $columns FROM range($rows)")
    }
    spark
  }
}
