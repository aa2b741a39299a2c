<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>io.ackline</groupId>
  <artifactId>ackline</artifactId>
  <version>0.1.0</version>
  <name>Ackline</name>
  <description>At-least-once messaging as a library, on SQLite, PostgreSQL, Redis, Kafka or SQS</description>

  <licenses>
    <license><name>MIT</name></license>
    <license><name>Apache-2.0</name></license>
  </licenses>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <project.build.outputTimestamp>2026-01-01T00:00:00Z</project.build.outputTimestamp>
    <!-- The Makefile moves this, so that a release build never mixes with a debug one. -->
    <ackline.output>${project.basedir}/target</ackline.output>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.14.5</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${ackline.output}</directory>
    <finalName>ackline</finalName>
    <resources>
      <!-- One folder for each platform, filled by the Makefile. -->
      <resource>
        <directory>${ackline.output}/native</directory>
        <targetPath>io/ackline/native</targetPath>
      </resource>
      <resource>
        <directory>../..</directory>
        <includes><include>LICENSE-*</include></includes>
        <targetPath>META-INF</targetPath>
      </resource>
    </resources>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
        <configuration>
          <compilerArgs>
            <arg>-Xlint:all</arg>
            <arg>-Xdoclint:all,-missing</arg>
            <arg>-Werror</arg>
          </compilerArgs>
          <parameters>true</parameters>
          <useModulePath>false</useModulePath>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.4</version>
        <configuration>
          <argLine>-Xcheck:jni</argLine>
          <!-- No AWS client in a test may look for real credentials. -->
          <environmentVariables>
            <AWS_EC2_METADATA_DISABLED>true</AWS_EC2_METADATA_DISABLED>
            <AWS_ACCESS_KEY_ID>dummy</AWS_ACCESS_KEY_ID>
            <AWS_SECRET_ACCESS_KEY>dummy</AWS_SECRET_ACCESS_KEY>
          </environmentVariables>
          <failIfNoTests>true</failIfNoTests>
          <useModulePath>false</useModulePath>
          <systemPropertyVariables>
            <junit.jupiter.execution.timeout.default>120s</junit.jupiter.execution.timeout.default>
          </systemPropertyVariables>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <executions>
          <execution>
            <id>tools</id>
            <configuration>
              <outputDirectory>${project.basedir}/target/tools</outputDirectory>
              <stripVersion>true</stripVersion>
              <stripClassifier>true</stripClassifier>
              <artifactItems>
                <artifactItem>
                  <groupId>com.google.googlejavaformat</groupId>
                  <artifactId>google-java-format</artifactId>
                  <version>1.28.0</version>
                  <classifier>all-deps</classifier>
                </artifactItem>
                <!-- For the parity driver. -->
                <artifactItem>
                  <groupId>com.google.code.gson</groupId>
                  <artifactId>gson</artifactId>
                  <version>2.13.2</version>
                </artifactItem>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
