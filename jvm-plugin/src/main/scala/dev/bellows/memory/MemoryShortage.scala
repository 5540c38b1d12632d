package dev.bellows.memory

import org.apache.spark.SparkConf
import org.apache.spark.api.plugin.PluginContext
import org.apache.spark.sql.bellows.Shim

/**
 * Detects and reports that an executor has no way to get native memory, in which case the
 * application falls back to plain Spark.
 */
private[bellows] object MemoryShortage {

  /** This executor's channel to the driver plugin. */
  @volatile private var driver: Option[PluginContext] = None

  /**
   * Checks a container whose heap cannot lend memory. Returns the fallback reason, or `None` if the
   * container has enough room without a loan.
   */
  def detect(container: Container, conf: SparkConf): Option[String] = {
    val needed = ExecutorSize.minNativeBytes(conf)
    Shim.when(container.offHeap == 0 && container.maxSpareOverhead < needed) {
      s"an executor's container has ${container.maxSpareOverhead >> 20} of the ${needed >> 20} MiB that " +
        "Bellows needs beside the JVM, and its heap cannot lend any. Use G1 (-XX:+UseG1GC) without " +
        "explicit huge pages, enlarge the container, or turn on spark.memory.offHeap"
    }
  }

  def reportThrough(plugin: PluginContext): Unit = driver = Some(plugin)

  /** Tells the driver of a shortage that only this executor could detect. */
  def report(reason: String): Unit = driver.foreach(_.send(reason))
}
