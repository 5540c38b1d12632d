package dev.bellows.optimizer.stats

import org.apache.spark.sql.catalyst.expressions.UnsafeRow

import dev.bellows.PlanSuite

/** Tests row estimates and size bounds against Parquet tables whose contents are known. */
class EstimatorSuite extends PlanSuite {

  /** Asserts that a query's estimated row count is within 1% of `expected`. */
  private def assertRows(sql: String, expected: Double): Unit = {
    val rows = new Estimator().apply(optimized(sql)).get.rows
    assert((rows - expected).abs <= 0.01 * expected, s"$rows rows were estimated for $sql")
  }

  test("a table's rows come from its footers") {
    assertRows("SELECT * FROM sales", 40000)
  }

  test("a filter keeps its share of a column's range") {
    assertRows("SELECT * FROM sales WHERE day = 7", 100)
    assertRows("SELECT * FROM sales WHERE day IN (1, 2, 3)", 300)
    assertRows("SELECT * FROM sales WHERE day >= 100 AND day < 200", 10000)
  }

  test("a filter on a dimension table reduces its join with a fact table") {
    assertRows("SELECT * FROM sales JOIN days USING (day) WHERE month = 3", 1000)
    assertRows("SELECT * FROM sales s LEFT JOIN days d ON s.day = d.day AND month = 3", 40000)
  }

  test("an aggregate yields at most one row for each combination of its keys") {
    assertRows("SELECT day, count(*) FROM sales GROUP BY day", 400)
    assertRows("SELECT day, item, count(*) FROM sales GROUP BY day, item", 40000)
  }

  test("a size bound is never less than the rows' real size") {
    val query = spark.sql("SELECT * FROM items").queryExecution
    val bound = SizeBound(query.optimizedPlan, query.optimizedPlan.output).get
    val bytes =
      query.executedPlan.executeCollect().map(_.asInstanceOf[UnsafeRow].getSizeInBytes).sum
    assert(bound.rows == 4000 && bound.bytes >= bytes && bound.bytes < 3 * bytes)
  }

  test("a computed column has no size bound") {
    assert(SizeBound.source(optimized("SELECT name FROM items WHERE item > 5")).isDefined)
    assert(SizeBound.source(optimized("SELECT repeat(name, item) FROM items")).isEmpty)
  }
}
