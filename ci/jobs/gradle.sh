# shellcheck shell=bash
needs() { from_conda gradle gradle; }
project() {
  mkdir -p src/main/java
  echo 'class Main { public static void main(String[] a) { System.out.println(6 * 7); } }' > src/main/java/Main.java
  echo 'rootProject.name = "app"' > settings.gradle
  printf 'plugins { id "java" }\nfile("daemon").text = ProcessHandle.current().pid()\n' > build.gradle
  echo 'org.gradle.jvmargs=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC' > gradle.properties
}
job() { gradle --offline --build-cache jar; java -cp build/libs/app.jar Main > answer; filled ~/.gradle/caches; }
stop() { started_here "$(cat daemon)"; kill "$(cat daemon)"; }
closed() { echo .gradle/init.d/a.gradle .gradle/gradle.properties; }
