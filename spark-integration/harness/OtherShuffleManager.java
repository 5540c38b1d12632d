import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.*;
import org.apache.spark.shuffle.sort.SortShuffleManager;

/**
 * A third-party shuffle manager. Like that of a remote shuffle service, it accepts only its own
 * handles, and buffers records as objects instead of serialising them at once.
 */
public final class OtherShuffleManager implements ShuffleManager {
  private final SortShuffleManager files;

  private static final class Handle<K, V, C> extends BaseShuffleHandle<K, V, C> {
    Handle(int id, ShuffleDependency<K, V, C> dependency) {
      super(id, dependency);
    }
  }

  public OtherShuffleManager(SparkConf conf) {
    files = new SortShuffleManager(conf);
  }

  @Override
  public <K, V, C> ShuffleHandle registerShuffle(int id, ShuffleDependency<K, V, C> dependency) {
    return new Handle<>(id, dependency);
  }

  @Override
  public <K, V> ShuffleWriter<K, V> getWriter(
      ShuffleHandle handle, long map, TaskContext task, ShuffleWriteMetricsReporter metrics) {
    return files.getWriter((Handle<?, ?, ?>) handle, map, task, metrics);
  }

  @Override
  public <K, C> ShuffleReader<K, C> getReader(
      ShuffleHandle handle,
      int firstMap,
      int endMap,
      int first,
      int end,
      TaskContext task,
      ShuffleReadMetricsReporter metrics) {
    return files.getReader((Handle<?, ?, ?>) handle, firstMap, endMap, first, end, task, metrics);
  }

  @Override
  public boolean unregisterShuffle(int id) {
    return files.unregisterShuffle(id);
  }

  // No @Override, because Spark 4.3 moved this method to a subtype of ShuffleManager.
  public ShuffleBlockResolver shuffleBlockResolver() {
    return files.shuffleBlockResolver();
  }

  @Override
  public void stop() {
    files.stop();
  }
}
