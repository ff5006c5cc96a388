// The page's figures, as inline SVG.
#pragma once

#include "audit/changes/overview.h"
#include "audit/report/html/element.h"
#include "audit/report/report.h"

namespace samebits::report::html {

// The runs' curves with the steps where they part, and beside them the growth of their distance.
void draw_metric(Element parent, const MetricHistory& metric, const std::vector<RunRecord>& runs);

// The losses of two versions, and the growth of their distance.
void draw_course(Element parent, const changes::Course& course);

// The parts of one stream that two draws read. Draws nothing for a finding without that evidence.
void draw_overlap(Element parent, const audit::Finding& finding);

}  // namespace samebits::report::html
