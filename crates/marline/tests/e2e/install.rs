//! The chart, `marline rbac` and `marline uninstall`.
