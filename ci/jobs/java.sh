# shellcheck shell=bash
needs() { need_debian default-jdk-headless; }
project() {
  cat > Main.java << 'END'
import java.io.File;
import java.nio.file.Files;

class Main {
  public static void main(String[] arguments) throws Exception {
    var file = File.createTempFile("answer", null);
    Files.writeString(file.toPath(), "" + 6 * 7);
    System.out.println(Files.readString(file.toPath()));
    Files.delete(file.toPath());
  }
}
END
}
job() { javac Main.java; java Main > answer; }
