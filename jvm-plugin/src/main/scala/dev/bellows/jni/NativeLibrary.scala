package dev.bellows.jni

import java.nio.file.{Files, Paths, StandardCopyOption}

import org.slf4j.LoggerFactory

import dev.bellows.conf.Settings
import dev.bellows.proto.Verdict

/** Loads the library from the jar, and asks it about plans without running them. */
object NativeLibrary {
  private val Processor = System.getProperty("os.arch").replace("amd64", "x86_64")
  private val Resource = s"/dev/bellows/native/linux-$Processor/libbellows.so"

  /** What x86-64-v3 adds, as Linux names it. The library would kill the JVM without these. */
  private val CpuFlags = Seq("avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave")

  private lazy val loaded: Unit = {
    checkPlatform()
    extractAndLoad()
    val log = LoggerFactory.getLogger("dev.bellows.native")
    val levels = Seq(log.isWarnEnabled, log.isInfoEnabled, log.isDebugEnabled, log.isTraceEnabled)
    Native.start(log, 1 + levels.count(identity))
  }

  /** Loads the library once, or throws an `UnsupportedOperationException` that says why not. */
  def load(): Unit = loaded

  /** The same, for a task that has been planned to run natively. */
  def loadInTask(): Unit =
    try load()
    catch {
      case refusal: UnsupportedOperationException =>
        val advice = s"Set ${Settings.Enabled.key}=false to run on plain Spark."
        throw new UnsupportedOperationException(s"${refusal.getMessage}. $advice", refusal.getCause)
    }

  def validate(plan: Array[Byte]): Verdict = {
    load()
    Verdict.parseFrom(Native.validate(plan))
  }

  /** The plan's pipelines and the IR of their compiled loops. */
  def explain(plan: Array[Byte]): String = {
    load()
    Native.explain(plan)
  }

  def releaseTable(name: Long): Unit = {
    load()
    Native.releaseTable(name)
  }

  def codeBytes(): Long = {
    load()
    Native.codeBytes()
  }

  def configureAllocators(budget: Long, keepsFreedMemory: Boolean): Unit = {
    loadInTask()
    Native.configureAllocators(budget, keepsFreedMemory)
  }

  /** Frees the join tables that no task is reading, and then returns free memory. */
  def trim(): Unit = {
    load()
    Native.releaseIdleTables()
    Native.returnFreeMemory()
  }

  def returnFreeMemory(): Unit = {
    load()
    Native.returnFreeMemory()
  }

  def releasePages(ballast: Array[Long]): Long = {
    load()
    Native.releasePages(ballast)
  }

  /** How many native executions and batches are alive. None is once every task has ended. */
  def liveObjects(): Long = {
    load()
    Native.liveObjects()
  }

  private def checkPlatform(): Unit = {
    val os = System.getProperty("os.name")
    if (os != "Linux") refuse(s"it is for Linux, not $os")
    if (Processor == "x86_64") checkFlags()
  }

  private def checkFlags(): Unit = {
    val cpuInfo = Files.readString(Paths.get("/proc/cpuinfo")).split('\n')
    val flags = cpuInfo.find(_.startsWith("flags")).getOrElse("").split("\\s+").toSet
    val missing = CpuFlags.filterNot(flags)
    if (missing.nonEmpty) refuse(s"this CPU lacks ${missing.mkString(", ")}")
  }

  private def extractAndLoad(): Unit = {
    val library = getClass.getResourceAsStream(Resource)
    if (library == null) refuse(s"the jar does not contain $Resource")
    try {
      val file = Files.createTempFile("libbellows", ".so")
      try {
        Files.copy(library, file, StandardCopyOption.REPLACE_EXISTING)
        System.load(file.toAbsolutePath.toString)
      } finally Files.delete(file)
    } catch {
      case cause @ (_: java.io.IOException | _: UnsatisfiedLinkError) =>
        refuse(cause.toString, cause)
    } finally library.close()
  }

  private def refuse(reason: String, cause: Throwable = null): Nothing =
    throw new UnsupportedOperationException(s"Bellows cannot load its library: $reason", cause)
}
