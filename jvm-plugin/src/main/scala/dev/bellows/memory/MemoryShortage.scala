package dev.bellows.memory

import org.apache.spark.SparkConf
import org.apache.spark.api.plugin.PluginContext
import org.apache.spark.sql.bellows.Shim

/** Why an application stays on Spark: its executors have no way to get native memory. */
private[bellows] object MemoryShortage {

  /** How this executor reaches the driver's plugin. */
  @volatile private var driver: Option[PluginContext] = None

  /** The reason, for a container whose heap cannot lend, unless it has room without a loan. */
  def of(container: Container, conf: SparkConf): Option[String] = {
    val needed = ExecutorSize.leastNativeBytes(conf)
    Shim.when(container.offHeap == 0 && container.spareAtBest < needed) {
      s"an executor's container has ${container.spareAtBest >> 20} of the ${needed >> 20} MiB that " +
        "Bellows needs beside the JVM, and its heap cannot lend any. Use G1 (-XX:+UseG1GC) without " +
        "explicit huge pages, enlarge the container, or turn on spark.memory.offHeap"
    }
  }

  def reportThrough(plugin: PluginContext): Unit = driver = Some(plugin)

  /** On an executor, which has found what the driver could not know. */
  def report(why: String): Unit = driver.foreach(_.send(why))
}
