//! Checks an object against a CRD's schema and rules, as the API server does.
