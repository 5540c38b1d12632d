import java.util.concurrent.atomic.AtomicLong;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.api.java.UDF0;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.api.java.UDF2;
import org.apache.spark.util.LongAccumulator;
import org.apache.spark.util.TaskCompletionListener;

/** UDFs for tests and benchmarks. Spark runs a Java UDF in the same way as a Scala UDF. */
public final class Udfs {
  private static final AtomicLong CALLS = new AtomicLong();

  /** On the driver, the accumulator of the most recently created {@link Summed}. */
  public static volatile LongAccumulator latestSum;

  /** Maps a quantity to one of ten bands, by its tens digit. */
  public static final class Band implements UDF1<Integer, Integer> {
    @Override
    public Integer call(Integer quantity) {
      return quantity == null ? null : Math.floorMod(quantity / 10, 10);
    }
  }

  /** Returns its argument and counts the call. Throws if the argument is negative. */
  public static final class Counted implements UDF1<Long, Long> {
    @Override
    public Long call(Long value) {
      CALLS.incrementAndGet();
      if (value != null && value < 0) throw new IllegalArgumentException("negative: " + value);
      return value;
    }
  }

  /** Returns its argument, and adds it to an accumulator. */
  public static final class Summed implements UDF1<Long, Long> {
    private final LongAccumulator sum = SparkContext.getOrCreate().longAccumulator();

    public Summed() {
      latestSum = sum;
    }

    @Override
    public Long call(Long value) {
      sum.add(value);
      return value;
    }
  }

  /**
   * Returns its first argument, but fails part-way through the first attempt at partition 3. The
   * second argument says how: "throw", "halt" (the JVM) or "hang".
   */
  public static final class Faulty implements UDF2<Long, String, Long> {
    private int rows;

    @Override
    public Long call(Long value, String fault) throws InterruptedException {
      TaskContext task = TaskContext.get();
      boolean isFirst = task.attemptNumber() == 0 && task.stageAttemptNumber() == 0;
      if (isFirst && task.partitionId() == 3 && ++rows == 5000) {
        if (fault.equals("halt")) Runtime.getRuntime().halt(1);
        if (fault.equals("hang")) Thread.sleep(600_000);
        throw new IllegalStateException("the fault");
      }
      return value;
    }
  }

  /** Returns its first argument, and holds {@code mebibytes} of heap until the task ends. */
  public static final class Hungry implements UDF2<Long, Integer, Long> {
    private byte[][] hoard;

    @Override
    public Long call(Long value, Integer mebibytes) {
      if (hoard == null) {
        hoard = new byte[16 * mebibytes][64 << 10];
        TaskContext.get().addTaskCompletionListener((TaskCompletionListener) task -> hoard = null);
      }
      return value;
    }
  }

  /** Returns the number of calls to {@link Counted} in this JVM, and resets the count. */
  public static final class Calls implements UDF0<Long> {
    @Override
    public Long call() {
      return CALLS.getAndSet(0);
    }
  }
}
