# shellcheck shell=bash
needs() { from_pypi matplotlib; }
project() {
  cat > plot.py << 'END'
import matplotlib.pyplot as plt

plt.figure(figsize=(1, 1)).text(0, 0, "text")
plt.savefig("plot.png", dpi=42)
print(len(plt.imread("plot.png")))
END
}
job() { python plot.py > answer; filled ~/.cache/matplotlib; }
closed() { echo .config/matplotlib/matplotlibrc; }
