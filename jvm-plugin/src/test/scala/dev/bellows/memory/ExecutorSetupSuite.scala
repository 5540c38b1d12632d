package dev.bellows.memory

import org.apache.spark.SparkConf
import org.scalatest.funsuite.AnyFunSuite

/** Tests the calculation of container sizes, and the driver's changes to executor settings. */
class ExecutorSetupSuite extends AnyFunSuite {
  private val JavaOptions = "spark.executor.extraJavaOptions"
  private val MiB = 1L << 20

  /** YARN executors of 2 cores and 4 GiB, unless the settings say otherwise. */
  private def conf(settings: (String, String)*): SparkConf =
    new SparkConf(false)
      .set("spark.master", "yarn")
      .set("spark.executor.memory", "4g")
      .set("spark.executor.cores", "2")
      .setAll(settings.toList)

  test("the overhead is a tenth of the heap, and at least 384 MiB") {
    assert(Container.requested(conf()).get.overhead == 409 * MiB)
    assert(Container.requested(conf("spark.executor.memory" -> "1g")).get.overhead == 384 * MiB)
    assert(Container.requested(conf("spark.master" -> "spark://master:7077")).isEmpty)
  }

  test("Python workers' memory comes on top of the overhead") {
    val largeOverhead = "spark.executor.memoryOverhead" -> "2g"
    val withPython =
      Container.requested(conf(largeOverhead, "spark.executor.pyspark.memory" -> "3g")).get
    assert(withPython.python == 3072 * MiB)
    assert(
      withPython.maxSpareOverhead == Container.requested(conf(largeOverhead)).get.maxSpareOverhead)
    assert(withPython.maxSpareOverhead > 1000 * MiB)
  }

  test("task slots follow from the cores and the master") {
    assert(
      ExecutorSize.taskSlots(conf("spark.executor.cores" -> "8", "spark.task.cpus" -> "3")) == 2)
    assert(ExecutorSize.taskSlots(conf("spark.master" -> "local[16, 4]")) == 16)
    assert(ExecutorSize.taskSlots(conf().remove("spark.executor.cores")) == 1)
  }

  test("freed memory is not kept if task slots have under 256 MiB of heap each") {
    assert(ExecutorSize.canKeepFreedMemory(conf("spark.executor.cores" -> "16")))
    assert(!ExecutorSize.canKeepFreedMemory(conf("spark.executor.cores" -> "17")))
  }

  for (settings <- Seq(
      Seq(JavaOptions -> "-XX:+UseParallelGC"),
      Seq(JavaOptions -> "-XX:+UseG1GC -XX:+UseLargePages"),
      Seq("spark.executor.defaultJavaOptions" -> "-XX:+UseZGC", "spark.master" -> "k8s://x"),
      Seq(
        "spark.executorEnv.JAVA_TOOL_OPTIONS" -> "-XX:+UseSerialGC",
        "spark.memory.fraction" -> "0.8")
    )) {
    test(s"moving memory off-heap keeps the container's size and the user's heap: $settings") {

      /** The MiB of heap outside Spark's reserved 300 MiB and its managed memory. */
      def userHeap(conf: SparkConf) =
        (conf.getSizeAsMb("spark.executor.memory") - 300) * (1 - conf.getDouble(
          "spark.memory.fraction",
          0.6))
      val (before, after) = (conf(settings: _*), conf(settings: _*))
      assert(ExecutorSetup.configure(after).isEmpty)
      val parts = Seq("executor.memory", "executor.memoryOverhead", "memory.offHeap.size")
      assert(parts.map(key => after.getSizeAsMb(s"spark.$key")).sum == 4096 + 409)
      assert(after.getSizeAsMb("spark.memory.offHeap.size") > 1000)
      assert((userHeap(after) - userHeap(before)).abs < 0.001)
    }
  }

  test("heap options shrink with the heap") {
    val settings = conf(JavaOptions -> "-Xms4g -Xmn2048m -Xss4m -XX:+UseParallelGC")
    ExecutorSetup.configure(settings)
    assert(settings.get("spark.executor.memory") == "2958m")
    assert(settings.get(JavaOptions).endsWith("-XX:+UseParallelGC -Xms2958m -Xmn1479m"))
  }

  test("sizes stay as they are where the heap can lend or the overhead has room") {
    for (settings <- Seq(
        conf(),
        conf(JavaOptions -> "-XX:+UseParallelGC -XX:-UseParallelGC"),
        conf(JavaOptions -> "-XX:+UseParallelGC", "spark.executor.memoryOverhead" -> "3g"))) {
      assert(ExecutorSetup.configure(settings).isEmpty)
      assert(settings.get("spark.executor.memory") == "4g")
      assert(!settings.contains("spark.memory.offHeap.enabled"))
    }
  }

  test("a tiny heap that cannot lend stays on Spark") {
    val settings = conf(
      "spark.executor.memory" -> "512m",
      "spark.executor.cores" -> "1",
      JavaOptions -> "-XX:+UseSerialGC")
    assert(
      ExecutorSetup.configure(settings).get.contains("has 0 of the 128 MiB that Bellows needs"))
    assert(settings.get("spark.executor.memory") == "512m")
  }
}
