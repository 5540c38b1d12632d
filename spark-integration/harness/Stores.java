import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSInputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.parquet.crypto.ColumnEncryptionProperties;
import org.apache.parquet.crypto.DecryptionPropertiesFactory;
import org.apache.parquet.crypto.EncryptionPropertiesFactory;
import org.apache.parquet.crypto.FileDecryptionProperties;
import org.apache.parquet.crypto.FileEncryptionProperties;
import org.apache.parquet.hadoop.api.WriteSupport;
import org.apache.parquet.hadoop.metadata.ColumnPath;

/** Test doubles for a remote file system and for a Parquet encryption key store. */
public final class Stores {

  /**
   * Serves local files under the scheme {@code watched}. As on S3, deleting a file breaks its open
   * streams.
   */
  public static final class Watched extends RawLocalFileSystem {
    @Override
    public java.net.URI getUri() {
      return java.net.URI.create("watched:///");
    }

    @Override
    public FSDataInputStream open(Path path, int bufferSize) throws IOException {
      FSDataInputStream file = super.open(path, bufferSize);
      return new FSDataInputStream(
          new FSInputStream() {
            @Override
            public int read(byte[] into, int offset, int length) throws IOException {
              getFileStatus(path);
              return file.read(into, offset, length);
            }

            @Override
            public int read() throws IOException {
              return file.read();
            }

            @Override
            public void seek(long position) throws IOException {
              file.seek(position);
            }

            @Override
            public long getPos() throws IOException {
              return file.getPos();
            }

            @Override
            public boolean seekToNewSource(long position) {
              return false;
            }

            @Override
            public void close() throws IOException {
              file.close();
            }
          });
    }
  }

  /** Encrypts the column {@code secret} with a fixed key, and leaves the footer in plain text. */
  public static final class Keys
      implements EncryptionPropertiesFactory, DecryptionPropertiesFactory {
    private static byte[] key() {
      return "sixteen bytes...".getBytes(StandardCharsets.US_ASCII);
    }

    @Override
    public FileEncryptionProperties getFileEncryptionProperties(
        Configuration conf, Path path, WriteSupport.WriteContext context) {
      ColumnEncryptionProperties column =
          ColumnEncryptionProperties.builder("secret")
              .withKey(key())
              .withKeyID("fixed")
              .build();
      return FileEncryptionProperties.builder(key())
          .withFooterKeyID("fixed")
          .withPlaintextFooter()
          .withEncryptedColumns(java.util.Map.of(ColumnPath.get("secret"), column))
          .build();
    }

    @Override
    public FileDecryptionProperties getFileDecryptionProperties(Configuration conf, Path path) {
      return FileDecryptionProperties.builder().withKeyRetriever(metadata -> key()).build();
    }
  }
}
