package dev.bellows.optimizer.stats

import org.apache.spark.SparkConf
import org.apache.spark.sql.internal.SQLConf
import org.scalatest.funsuite.AnyFunSuite

class ExpectedCoresSuite extends AnyFunSuite {
  private val Dynamic = "spark.dynamicAllocation.enabled" -> "true"

  private def requested(settings: (String, String)*): Int = {
    val cluster = new SparkConf(false).setMaster("yarn").set("spark.executor.cores", "4")
    ExpectedCores.requested(cluster.setAll(settings), new SQLConf)
  }

  test("executors count before they have registered") {
    assert(requested("spark.executor.instances" -> "100") == 400)
    assert(requested("spark.executor.instances" -> "100", "spark.task.cpus" -> "2") == 200)
  }

  test("dynamic allocation grows to its limit, or to one slot for each shuffle partition") {
    assert(requested(Dynamic, "spark.dynamicAllocation.maxExecutors" -> "10") == 40)
    assert(requested(Dynamic) == 200)
    assert(requested("spark.dynamicAllocation.maxExecutors" -> "10") == 0)
  }

  test("local mode has no executors to wait for") {
    assert(requested(Dynamic, "spark.master" -> "local[2]") == 0)
  }
}
