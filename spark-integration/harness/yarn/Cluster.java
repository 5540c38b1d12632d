import java.io.File;
import java.io.FileOutputStream;
import java.io.OutputStream;

import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;

/**
 * Runs HDFS and YARN in a directory until standard input is closed. YARN's settings come from the
 * yarn-site.xml on the class path. Hadoop's MiniYARNCluster is not used, because it listens on the
 * machine's host name and not on loopback.
 */
public class Cluster {
  public static void main(String[] arguments) {
    try {
      run(new File(arguments[0]));
    } catch (Throwable failure) {
      failure.printStackTrace();
    }
    // The daemons' threads would keep the JVM alive.
    Runtime.getRuntime().halt(0);
  }

  private static void run(File directory) throws Exception {
    YarnConfiguration conf = new YarnConfiguration();
    MiniDFSCluster hdfs = new MiniDFSCluster.Builder(conf, new File(directory, "hdfs")).build();
    hdfs.waitActive();

    ResourceManager resources = new ResourceManager();
    resources.init(new YarnConfiguration(conf));
    resources.start();
    NodeManager node = new NodeManager();
    node.init(new YarnConfiguration(conf));
    node.start();

    try (OutputStream out = new FileOutputStream(new File(directory, "address.partial"))) {
      out.write(hdfs.getURI().toString().getBytes());
    }
    new File(directory, "address.partial").renameTo(new File(directory, "address"));
    System.in.readAllBytes();
  }
}
