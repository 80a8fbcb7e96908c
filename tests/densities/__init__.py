"""Log densities as scientists write them for emcee, each in a style of its own.

They make no allowance for the tracer: when one fails, mend the tracer and leave the density alone.
`DENSITIES[name]()` simulates data from a fixed seed and returns a `Density`. A few of the functions
return a tuple, whose first item is the log density and whose others are emcee's blobs.
"""

from . import astronomy, ecology, laboratory, medicine, social_science, star_import, time_series
from .record import Density

__all__ = ["DENSITIES", "Density"]

DENSITIES = {
    builder.__name__: builder
    for builder in (
        astronomy.line_fit,
        astronomy.line_with_outliers,
        astronomy.supernova_cosmology,
        astronomy.radial_velocities,
        astronomy.broken_power_law,
        astronomy.stellar_rotation,
        laboratory.voigt_line,
        laboratory.lorentzian_peaks,
        laboratory.counting_experiment,
        laboratory.enzyme_kinetics,
        laboratory.formula_from_text,
        laboratory.calibration_curve,
        star_import.damped_oscillator,
        medicine.weibull_survival,
        medicine.interval_censoring,
        medicine.hospital_mortality,
        medicine.epidemic,
        medicine.pharmacokinetics,
        medicine.meta_analysis,
        time_series.kalman_filter,
        time_series.regime_switching,
        time_series.self_exciting_events,
        time_series.flood_maxima,
        social_science.wage_regression,
        social_science.ordinal_survey,
        social_science.item_response,
        social_science.reward_learning,
        ecology.diet_composition,
        ecology.site_occupancy,
        ecology.correlated_traits,
    )
}
