# shellcheck shell=bash
needs() { need_debian default-jdk-headless maven libmaven-compiler-plugin-java libmaven-resources-plugin-java junit5; }
# Debian's packages are the mirror, so the plugins have the versions that it ships.
plugin() {
  local found=("/usr/share/maven-repo/org/apache/maven/plugins/maven-$1-plugin"/[0-9]*)
  echo "<plugin><artifactId>maven-$1-plugin</artifactId><version>${found[0]##*/}</version></plugin>"
}
project() {
  mkdir -p ~/.m2 src/main/java
  cat > ~/.m2/settings.xml << END
<settings><mirrors>
  <mirror><id>debian</id><mirrorOf>*</mirrorOf><url>file:///usr/share/maven-repo</url></mirror>
</mirrors></settings>
END
  cat > pom.xml << END
<project>
  <modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>app</artifactId><version>1</version>
  <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
  <build><plugins>$(plugin resources)$(plugin compiler)</plugins></build>
</project>
END
  echo 'class Main { public static void main(String[] a) { System.out.println(6 * 7); } }' > src/main/java/Main.java
}
job() { mvn -B -q compile; java -cp target/classes Main > answer; filled ~/.m2/repository; }
closed() { echo .m2/settings.xml; }
