// Builds HTML and SVG as a tree, so that no text can become markup.
#pragma once

#include <pugixml.hpp>
#include <string_view>

#include "audit/report/terminal.h"

namespace samebits::report::html {

class Element {
 public:
  explicit Element(pugi::xml_node node) : node_(node) {}

  // Gives the new child.
  Element add(const char* tag, std::string_view classes = "") const {
    const Element child(node_.append_child(tag));
    return classes.empty() ? child : child.set("class", classes);
  }

  // These give the element itself.
  Element text(std::string_view line) const {
    node_.append_child(pugi::node_pcdata).set_value(printable(line).c_str());
    return *this;
  }
  Element lines(std::string_view paragraph) const {
    node_.append_child(pugi::node_pcdata).set_value(Style{}.paragraph(paragraph, 0).c_str());
    return *this;
  }
  Element set(const char* attribute, std::string_view value) const {
    node_.append_attribute(attribute) = printable(value).c_str();
    return *this;
  }
  Element set(const char* attribute, double coordinate) const {
    node_.append_attribute(attribute).set_value(coordinate, 5);
    return *this;
  }

 private:
  mutable pugi::xml_node node_;  // a handle
};

}  // namespace samebits::report::html
