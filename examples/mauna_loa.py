"""Forecast CO2 at Mauna Loa with a composed kernel, and score the last ten years.

Pass a CSV with the columns `date` and `co2`, such as statsmodels' `co2` data set. Without one, a
simulated series of the same shape stands in.
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import priorly as pr
from priorly.kernels import RBF, Matern, Periodic, RationalQuadratic

if len(sys.argv) > 1:
    weekly = pd.read_csv(sys.argv[1], parse_dates=["date"]).dropna()
    monthly = weekly.groupby(weekly.date.dt.year + (weekly.date.dt.month - 0.5) / 12).co2.mean()
    years, co2, source = monthly.index.to_numpy(), monthly.to_numpy(), "Mauna Loa"
else:
    years, source = 1970 + np.arange(360) / 12, "A simulated series"
    co2 = 325 + (years - 1970) + 0.012 * (years - 1970) ** 2 + 3 * np.sin(2 * np.pi * years)
    co2 += 0.4 * np.sin(1.7 * years) + np.random.default_rng(0).normal(0, 0.25, years.size)

trend, seasons = RBF(length_scale=50), Periodic(period=1) * RBF(length_scale=100)
kernel = trend + seasons + RationalQuadratic(length_scale=2) + Matern(length_scale=0.2)
table, past = pd.DataFrame({"year": years}), years < years.max() - 10
fit = pr.GaussianProcessRegressor(kernel, random_state=0).fit(table[past], co2[past])
print(fit)

forecast = fit.predictive(table[~past])
low, high = forecast.interval(0.9)
error = np.sqrt(np.mean((forecast.mean() - co2[~past]) ** 2))
inside = np.mean((low < co2[~past]) & (co2[~past] < high))
print(f"{source}, ten years ahead: RMSE {error:.2f} ppm, {inside:.0%} inside the 90% band")

figure = Figure((7, 3.6), layout="constrained")
axes = figure.subplots()
axes.fill_between(years[~past], low, high, alpha=0.3, linewidth=0, label="90% forecast")
axes.plot(years[~past], forecast.mean(), linewidth=0.8)
axes.plot(years, co2, "k.", markersize=1.5, label="measured")
axes.set(title=source, xlabel="year", ylabel="CO2 (ppm)")
axes.legend(frameon=False)
figure.savefig("mauna_loa.png", dpi=90)
