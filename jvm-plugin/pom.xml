<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds the plugin's classes for one Spark version, which a profile selects.
     build.sh then adds the native library to the jar.
     `mvn spotless:apply` formats the sources. -->
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <groupId>dev.bellows</groupId>
  <artifactId>bellows</artifactId>
  <version>0.1.0</version>

  <properties>
    <!-- The directory for all of Maven's output, including the jar. -->
    <bellows.build.dir>${user.home}/.cache/bellows/build/maven/${spark.minor.version}</bellows.build.dir>
    <protobuf.version>4.36.2</protobuf.version>
    <scala.binary.version>2.13</scala.binary.version>
    <!-- Code that differs between Spark versions is in src/main/before-X.Y and src/main/since-X.Y.
         Each shim.X.Y property selects one of the two. Code for a single version is in
         src/main/spark-X.Y. -->
    <shim.4.0>since</shim.4.0>
    <shim.4.1>since</shim.4.1>
    <shim.4.2>since</shim.4.2>
    <shim.4.3>before</shim.4.3>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <profiles>
    <profile>
      <id>spark-3.5</id>
      <properties>
        <spark.minor.version>3.5</spark.minor.version>
        <spark.version>3.5.10</spark.version>
        <scala.version>2.12.18</scala.version>
        <scala.binary.version>2.12</scala.binary.version>
        <maven.compiler.release>11</maven.compiler.release>
        <shim.4.0>before</shim.4.0>
        <shim.4.1>before</shim.4.1>
        <shim.4.2>before</shim.4.2>
      </properties>
    </profile>
    <profile>
      <id>spark-4.0</id>
      <properties>
        <spark.minor.version>4.0</spark.minor.version>
        <spark.version>4.0.5</spark.version>
        <scala.version>2.13.16</scala.version>
        <shim.4.1>before</shim.4.1>
        <shim.4.2>before</shim.4.2>
      </properties>
    </profile>
    <profile>
      <id>spark-4.1</id>
      <properties>
        <spark.minor.version>4.1</spark.minor.version>
        <spark.version>4.1.4</spark.version>
        <scala.version>2.13.17</scala.version>
        <shim.4.2>before</shim.4.2>
      </properties>
    </profile>
    <profile>
      <id>spark-4.2</id>
      <activation>
        <activeByDefault>true</activeByDefault>
      </activation>
      <properties>
        <spark.minor.version>4.2</spark.minor.version>
        <spark.version>4.2.1</spark.version>
        <scala.version>2.13.18</scala.version>
      </properties>
    </profile>
    <profile>
      <id>spark-4.3</id>
      <properties>
        <spark.minor.version>4.3</spark.minor.version>
        <spark.version>4.3.0</spark.version>
        <scala.version>2.13.18</scala.version>
        <shim.4.3>since</shim.4.3>
      </properties>
    </profile>
  </profiles>

  <dependencies>
    <dependency>
      <groupId>com.google.protobuf</groupId>
      <artifactId>protobuf-javalite</artifactId>
      <version>${protobuf.version}</version>
    </dependency>
    <dependency>
      <groupId>org.scala-lang</groupId>
      <artifactId>scala-library</artifactId>
      <version>${scala.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql_${scala.binary.version}</artifactId>
      <version>${spark.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.scalatest</groupId>
      <artifactId>scalatest-funsuite_${scala.binary.version}</artifactId>
      <version>3.2.19</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${bellows.build.dir}</directory>
    <finalName>bellows-spark${spark.minor.version}_${scala.binary.version}</finalName>
    <sourceDirectory>src/main/scala</sourceDirectory>
    <resources>
      <resource>
        <directory>src/main/resources</directory>
        <filtering>true</filtering>
      </resource>
    </resources>
    <testSourceDirectory>src/test/scala</testSourceDirectory>
    <testResources>
      <testResource>
        <directory>src/test/resources</directory>
      </testResource>
      <!-- The native library, where build.sh puts it. -->
      <testResource>
        <directory>${bellows.build.dir}/resources</directory>
      </testResource>
    </testResources>

    <plugins>
      <plugin>
        <groupId>io.github.ascopes</groupId>
        <artifactId>protobuf-maven-plugin</artifactId>
        <version>3.10.3</version>
        <configuration>
          <protocVersion>${protobuf.version}</protocVersion>
          <sourceDirectories>
            <sourceDirectory>${project.basedir}/../native/plan/proto</sourceDirectory>
          </sourceDirectories>
          <ignoreProjectDependencies>true</ignoreProjectDependencies>
          <!-- The lite runtime builds no descriptors, which speeds up each JVM's first query. -->
          <liteOnly>true</liteOnly>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>generate</goal>
            </goals>
          </execution>
        </executions>
      </plugin>

      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>build-helper-maven-plugin</artifactId>
        <version>3.6.2</version>
        <executions>
          <execution>
            <id>add-shim</id>
            <goals>
              <goal>add-source</goal>
            </goals>
            <configuration>
              <sources>
                <source>src/main/${shim.4.0}-4.0</source>
                <source>src/main/${shim.4.1}-4.1</source>
                <source>src/main/${shim.4.2}-4.2</source>
                <source>src/main/${shim.4.3}-4.3</source>
                <source>src/main/spark-${spark.minor.version}</source>
              </sources>
            </configuration>
          </execution>
        </executions>
      </plugin>

      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>

      <plugin>
        <groupId>net.alchim31.maven</groupId>
        <artifactId>scala-maven-plugin</artifactId>
        <version>4.9.10</version>
        <configuration>
          <args>
            <arg>-deprecation</arg>
            <arg>-feature</arg>
            <arg>-unchecked</arg>
            <arg>-Xlint</arg>
            <arg>-Xfatal-warnings</arg>
          </args>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>compile</goal>
              <goal>testCompile</goal>
            </goals>
          </execution>
        </executions>
      </plugin>

      <!-- Compiles only src/main/java, as scala-maven-plugin compiles the generated Java.
           BellowsPlugin targets Java 11, which Spark 3.5 may run on, so that a jar built for
           another Spark version can still load and report the mismatch. -->
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
        <configuration>
          <release>11</release>
          <compileSourceRoots>${project.basedir}/src/main/java</compileSourceRoots>
          <useIncrementalCompilation>false</useIncrementalCompilation>
          <compilerArgs>
            <arg>-implicit:none</arg>
            <arg>-proc:none</arg>
          </compilerArgs>
        </configuration>
        <executions>
          <execution>
            <id>default-compile</id>
            <phase>process-classes</phase>
          </execution>
        </executions>
      </plugin>

      <!-- ScalaTest runs the tests in place of Surefire. -->
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.3</version>
        <executions>
          <execution>
            <id>default-test</id>
            <phase>none</phase>
          </execution>
        </executions>
      </plugin>

      <plugin>
        <groupId>org.scalatest</groupId>
        <artifactId>scalatest-maven-plugin</artifactId>
        <version>2.2.0</version>
        <configuration>
          <stdout>WS</stdout>
          <workingDirectory>${bellows.build.dir}</workingDirectory>
          <systemProperties>
            <bellows.sources>${project.basedir}/src/main</bellows.sources>
          </systemProperties>
          <!-- Spark needs these JDK packages opened, which spark-submit normally does. -->
          <argLine>-Xmx1g -XX:TieredStopAtLevel=1 -XX:+UseSerialGC --add-opens=java.base/java.nio=ALL-UNNAMED --add-opens=java.base/sun.nio.ch=ALL-UNNAMED --add-opens=java.base/sun.util.calendar=ALL-UNNAMED</argLine>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>test</goal>
            </goals>
          </execution>
        </executions>
      </plugin>

      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
        <configuration>
          <!-- Otherwise a rebuild would shade the jar that is already shaded. -->
          <forceCreation>true</forceCreation>
        </configuration>
      </plugin>

      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <version>3.6.2</version>
        <configuration>
          <createDependencyReducedPom>false</createDependencyReducedPom>
          <relocations>
            <relocation>
              <pattern>com.google.protobuf</pattern>
              <shadedPattern>dev.bellows.shaded.protobuf</shadedPattern>
            </relocation>
          </relocations>
          <filters>
            <filter>
              <artifact>com.google.protobuf:*</artifact>
              <includes>
                <include>com/**</include>
              </includes>
            </filter>
          </filters>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>shade</goal>
            </goals>
          </execution>
        </executions>
      </plugin>

      <plugin>
        <groupId>com.diffplug.spotless</groupId>
        <artifactId>spotless-maven-plugin</artifactId>
        <version>3.5.0</version>
        <configuration>
          <scala>
            <includes>
              <include>src/**/*.scala</include>
            </includes>
            <scalafmt>
              <version>3.8.1</version>
              <file>${project.basedir}/.scalafmt.conf</file>
            </scalafmt>
          </scala>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
