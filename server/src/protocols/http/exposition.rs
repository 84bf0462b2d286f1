//! Prometheus's text format, by way of its crate.

use prometheus::TextEncoder;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

use crate::runtime::Histogram;

/// A family is encoded this many series at a time, since they are far larger than their text.
const SERIES_AT_ONCE: usize = 1024;

pub(super) type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub(super) struct Exposition(pub String);

impl Exposition {
    pub(super) fn gauges(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.family(name, help, MetricType::GAUGE, series, |metric, value| {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        });
    }

    pub(super) fn counters(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.family(name, help, MetricType::COUNTER, series, |metric, value| {
            let mut counter = proto::Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        });
    }

    pub(super) fn histograms<'a>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, &'a Histogram)>,
    ) {
        self.family(
            name,
            help,
            MetricType::HISTOGRAM,
            series,
            |metric, times| {
                let mut count = 0;
                let buckets =
                    Histogram::bounds_in_seconds()
                        .zip(times.counts)
                        .map(|(bound, own)| {
                            let mut bucket = proto::Bucket::default();
                            count += own;
                            bucket.set_upper_bound(bound);
                            bucket.set_cumulative_count(count);
                            bucket
                        });
                let mut histogram = proto::Histogram::default();
                histogram.set_bucket(buckets.collect());
                histogram.set_sample_count(times.count());
                histogram.set_sample_sum(times.total.as_secs_f64());
                metric.set_histogram(histogram);
            },
        );
    }

    fn family<T>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = (Labels, T)>,
        fill: impl Fn(&mut Metric, T),
    ) {
        let pair = |(name, value): (&str, String)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.to_owned());
            pair.set_value(value);
            pair
        };
        let metrics = series.into_iter().map(|(labels, value)| {
            let mut metric = Metric::from_label(labels.into_iter().map(pair).collect());
            fill(&mut metric, value);
            metric
        });
        let (mut metrics, mut heading_lines) = (metrics.peekable(), 0);
        while metrics.peek().is_some() {
            let mut family = MetricFamily::default();
            family.set_name(name.to_owned());
            family.set_help(help.to_owned());
            family.set_field_type(kind);
            family.set_metric(metrics.by_ref().take(SERIES_AT_ONCE).collect());
            let text = TextEncoder
                .encode_to_string(&[family])
                .expect("it has a name and series");
            self.0
                .extend(text.split_inclusive('\n').skip(heading_lines));
            heading_lines = 2;
        }
    }
}
