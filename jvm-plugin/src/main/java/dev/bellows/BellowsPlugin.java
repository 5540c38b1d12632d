package dev.bellows;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Map;
import java.util.Properties;

import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.api.plugin.SparkPlugin;
import org.slf4j.LoggerFactory;

import dev.bellows.conf.ApplicationFallback;
import dev.bellows.memory.MemoryShortage;
import dev.bellows.plugin.Installation;

/**
 * What {@code spark.plugins} names. It is Java so that it loads on any Spark and Scala, and can say
 * that it is the wrong jar.
 */
public final class BellowsPlugin implements SparkPlugin {
  private static final String INSTALLED = "installed";

  @Override
  public DriverPlugin driverPlugin() {
    return new DriverPlugin() {
      private SparkContext installedIn;

      @Override
      public Map<String, String> init(SparkContext context, PluginContext plugin) {
        try {
          Installation.install(context, isAsBuilt(context.version()));
          installedIn = context;
        } catch (UnsupportedOperationException refusal) {
          LoggerFactory.getLogger(BellowsPlugin.class)
              .warn("{}. This application runs on plain Spark.", refusal.getMessage());
        }
        return installedIn == null ? Map.of() : Map.of(INSTALLED, "true");
      }

      /** An executor says why it has no native memory. */
      @Override
      public Object receive(Object shortage) {
        ApplicationFallback.record((String) shortage);
        return null;
      }

      /** By now Spark has its UI. */
      @Override
      public void registerMetrics(String application, PluginContext plugin) {
        if (installedIn != null) {
          Installation.addTab(installedIn);
        }
      }
    };
  }

  /** An executor loads the library for its first native task. */
  @Override
  public ExecutorPlugin executorPlugin() {
    return new ExecutorPlugin() {
      @Override
      public void init(PluginContext plugin, Map<String, String> fromDriver) {
        if (fromDriver.containsKey(INSTALLED)) {
          MemoryShortage.reportThrough(plugin);
        }
      }
    };
  }

  /** Whether this is the very release that the jar was built for. Throws if it is of another line. */
  private static boolean isAsBuilt(String version) {
    Properties built = new Properties();
    try (InputStream in = BellowsPlugin.class.getResourceAsStream("build.properties")) {
      built.load(in);
    } catch (IOException cause) {
      throw new UncheckedIOException(cause);
    }
    String own = jar(built.getProperty("spark"), built.getProperty("scala"));
    String wanted = jar(version, scala.util.Properties.versionNumberString());
    if (!own.equals(wanted)) {
      throw new UnsupportedOperationException(
          "This is " + own + ", and Spark " + version + " needs " + wanted);
    }
    return version.equals(built.getProperty("spark"));
  }

  private static String jar(String spark, String scala) {
    return "bellows-spark" + line(spark) + "_" + line(scala) + ".jar";
  }

  private static String line(String version) {
    return version.replaceFirst("^(\\d+\\.\\d+).*", "$1");
  }
}
