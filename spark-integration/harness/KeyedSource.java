import java.util.Map;
import java.util.Set;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.connector.catalog.*;
import org.apache.spark.sql.connector.expressions.*;
import org.apache.spark.sql.connector.read.*;
import org.apache.spark.sql.connector.read.partitioning.*;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** A DataSource V2 table that reports key-grouped partitioning, with the keys 1 and 2. */
public final class KeyedSource
    implements TableProvider, SupportsRead, SupportsReportPartitioning, Batch {

  private static final class Key implements InputPartition, HasPartitionKey {
    private final int key;

    Key(int key) {
      this.key = key;
    }

    @Override
    public InternalRow partitionKey() {
      return new GenericInternalRow(new Object[] {key});
    }
  }

  @Override
  public StructType inferSchema(CaseInsensitiveStringMap options) {
    return readSchema();
  }

  @Override
  public Table getTable(StructType schema, Transform[] partitioning, Map<String, String> options) {
    return this;
  }

  @Override
  public String name() {
    return "keyed";
  }

  @Override
  @SuppressWarnings("deprecation")
  public StructType schema() {
    return readSchema();
  }

  @Override
  public Set<TableCapability> capabilities() {
    return Set.of(TableCapability.BATCH_READ);
  }

  @Override
  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    return () -> this;
  }

  @Override
  public StructType readSchema() {
    return StructType.fromDDL("k INT");
  }

  @Override
  public Batch toBatch() {
    return this;
  }

  @Override
  public Partitioning outputPartitioning() {
    return new KeyGroupedPartitioning(new Expression[] {Expressions.identity("k")}, 2);
  }

  @Override
  public InputPartition[] planInputPartitions() {
    return new InputPartition[] {new Key(1), new Key(2)};
  }

  @Override
  public PartitionReaderFactory createReaderFactory() {
    return threeRowsOfTheKey();
  }

  private static PartitionReaderFactory threeRowsOfTheKey() {
    return partition ->
        new PartitionReader<InternalRow>() {
          private int rows;

          @Override
          public boolean next() {
            return rows++ < 3;
          }

          @Override
          public InternalRow get() {
            return ((Key) partition).partitionKey();
          }

          @Override
          public void close() {}
        };
  }
}
