package dev.bellows.scan

import java.io.DataOutput

import org.apache.hadoop.conf.Configuration
import org.apache.hadoop.io.{Text, WritableUtils}

/**
 * A Hadoop configuration that is faster to serialise. For each of about a thousand properties,
 * Hadoop opens a gzip stream to record which file defined the property. File readers never use that
 * information, so this class omits it.
 */
private[scan] final class CompactConfiguration(original: Configuration)
    extends Configuration(original) {
  override def write(out: DataOutput): Unit = {
    val properties = getProps
    WritableUtils.writeVInt(out, properties.size)
    properties.forEach { (key, value) =>
      Seq(key, value).foreach(text => Text.writeString(out, text.toString))
      // Hadoop's format has the property's source files here.
      WritableUtils.writeCompressedStringArray(out, null)
    }
  }
}
