// The module csi_edge._packets: conversions only. _packets.pyi documents it.
#include <pybind11/complex.h>
#include <pybind11/functional.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "formats/cards/log_decoder.h"
#include "formats/decoder.h"
#include "formats/esp32_rows.h"
#include "formats/frame.h"
#include "formats/numbers.h"
#include "formats/table.h"

namespace py = pybind11;
using namespace py::literals;

namespace csi::formats {
namespace {

// Borrows any contiguous bytes-like object.
class Borrowed {
 public:
  explicit Borrowed(py::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE)) throw py::error_already_set();
  }
  Borrowed(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&view_); }

  Bytes bytes() const { return {static_cast<const uint8_t*>(view_.buf), size_t(view_.len)}; }
  std::string_view text() const { return {static_cast<const char*>(view_.buf), size_t(view_.len)}; }

 private:
  Py_buffer view_;
};

py::bytes to_bytes(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data), bytes.size}; }

template <typename T>
py::object to_array(const std::vector<T>& values) {
  if (values.empty()) return py::none();
  return py::array_t<T>(values.size(), values.data());
}

py::array to_matrix(GrowingFloats& pairs, size_t columns) {
  const size_t rows = pairs.size() / 2 / columns;
  auto* data = reinterpret_cast<std::complex<float>*>(pairs.release());
  const py::capsule owner(data, [](void* block) { std::free(block); });
  return py::array_t<std::complex<float>>({rows, columns}, data, owner);
}

py::tuple take(DatagramDecoder& decoder) {
  DatagramBatch batch = decoder.take();
  py::list streams;
  for (auto& [key, columns] : batch.streams) {
    streams.append(py::make_tuple(to_matrix(columns.samples, key.width), to_array(columns.time_ns),
                                  to_array(columns.rssi), to_array(columns.sequence), key.receiver,
                                  to_bytes({key.transmitter.data(), 6}), key.frame_type, key.core,
                                  key.spatial_stream, kChipNames[size_t(key.chip)],
                                  kHeaderNames[size_t(key.header)], key.chanspec, columns.suspect));
  }
  py::list decoded;
  for (const auto& [key, packets] : batch.decoded) {
    decoded.append(py::make_tuple(std::get<0>(key), py::bytes(std::get<1>(key)),
                                  py::bytes(packets.rows), to_array(packets.time_ns)));
  }
  py::dict skipped;
  for (size_t reason = 0; reason < batch.skipped.size(); ++reason) {
    if (batch.skipped[reason]) skipped[kSkipReasons[reason]] = batch.skipped[reason];
  }
  return py::make_tuple(streams, decoded, skipped);
}

DatagramDecoder make_decoder(const std::optional<std::string>& chip) {
  if (chip && !chip_named(*chip)) throw py::value_error("unknown chip " + *chip);
  return DatagramDecoder(chip ? chip_named(*chip) : std::nullopt);
}

py::list split(ContainerWalker& walker, py::handle chunk) {
  py::list records;
  walker.feed(Borrowed(chunk).bytes(), [&](const Record& record) {
    if (!record.time_ns) return;
    records.append(py::make_tuple(*record.time_ns, record.link_type, to_bytes(record.frame)));
  });
  return records;
}

void decode(ContainerWalker& walker, py::handle chunk, DatagramDecoder& decoder) {
  const Borrowed borrowed(chunk);
  const py::gil_scoped_release unlocked;
  walker.feed(borrowed.bytes(), [&](const Record& record) { decoder.add_record(record); });
}

py::object udp_payload(py::handle frame, uint16_t link_type) {
  const Borrowed borrowed(frame);
  Datagram datagram;
  Packet packet;
  if (parse_frame(borrowed.bytes(), link_type, datagram) != Skip::kNone ||
      (!decoded_head_size(datagram.payload) &&
       parse_payload(datagram.payload, Chip::kInt16, packet) != Skip::kNone)) {
    return py::none();
  }
  return py::make_tuple(address_text(datagram.source), to_bytes(datagram.payload));
}

py::object card_log_format(py::handle head, bool damaged) {
  const auto start = recognise_log(Borrowed(head).bytes(), damaged);
  return start ? py::object(py::str(start->format->name)) : py::none();
}

CardLogDecoder make_card_decoder(py::handle head) {
  const auto start = recognise_log(Borrowed(head).bytes(), true);
  if (!start) throw py::value_error("not the log of a Wi-Fi card");
  return CardLogDecoder(*start);
}

void feed_card_log(CardLogDecoder& decoder, py::handle chunk) {
  const Borrowed borrowed(chunk);
  const py::gil_scoped_release unlocked;
  decoder.feed(borrowed.bytes());
}

py::tuple take_links(CardLogDecoder& decoder) {
  CardBatch batch = decoder.take();
  py::list links;
  for (auto& [link, connectors] : batch.links) {
    py::list antennas;
    for (size_t connector = 0; connector < connectors.size(); ++connector) {
      auto& [samples, time_ns, rssi, sequence] = connectors[connector];
      const auto columns = std::array{to_array(time_ns), to_array(rssi), to_array(sequence)};
      for (size_t stream = 0; stream < samples.size(); ++stream) {
        antennas.append(py::make_tuple(connector, stream, to_matrix(samples[stream], link.tones),
                                       columns[0], columns[1], columns[2]));
      }
    }
    const Bytes listed{reinterpret_cast<const uint8_t*>(link.listed_tones.data()),
                       2 * link.listed_tones.size()};
    links.append(py::make_tuple(
        to_bytes(link.transmitter ? Bytes{link.transmitter->data(), 6} : Bytes{}), link.frame_type,
        kCardNames[size_t(link.card)],
        py::make_tuple(link.tones, link.streams, link.frame_mhz, link.is_he, link.tone_offset,
                       to_bytes(listed)),
        py::make_tuple(link.primary_mhz, link.centre_mhz, link.channel_mhz), antennas));
  }
  py::dict skipped;
  for (size_t reason = 0; reason < batch.skipped.size(); ++reason) {
    if (batch.skipped[reason]) skipped[kCardSkipReasons[reason]] = batch.skipped[reason];
  }
  return py::make_tuple(links, skipped);
}

py::object integers(std::string_view text) {
  std::vector<int16_t> values;
  if (!parse_integers(text, values)) return py::none();
  return to_bytes({reinterpret_cast<const uint8_t*>(values.data()), 2 * values.size()});
}

std::vector<int16_t> to_integers(py::handle samples) {
  const Borrowed borrowed(samples);
  std::vector<int16_t> values(borrowed.bytes().size / 2);
  std::copy_n(borrowed.bytes().data, 2 * values.size(), reinterpret_cast<uint8_t*>(values.data()));
  return values;
}

void add_row(Esp32Rows& rows, size_t stream, py::handle samples, float rssi,
             std::optional<int64_t> time_us, std::optional<std::string> note) {
  rows.add(stream, to_integers(samples), rssi, time_us, note);
}

py::list take_rows(Esp32Rows& rows) {
  py::list streams;
  for (auto& [number, stream] : rows.take()) {
    const size_t width = std::max<size_t>(stream.samples.size() / 2 / stream.rssi.size(), 1);
    streams.append(py::make_tuple(number, to_matrix(stream.samples, width),
                                  to_array(stream.time_us), to_array(stream.rssi),
                                  py::bytes(stream.notes)));
  }
  return streams;
}

// Returns how many items were not bytes under a time, and the size of the others.
py::tuple add_payloads(DatagramDecoder& decoder, const py::dict& packets, std::string_view receiver,
                       size_t most_bytes) {
  size_t malformed = 0, size = 0;
  for (const auto& [time, payload] : packets) {
    if (!PyLong_CheckExact(time.ptr()) || !PyBytes_CheckExact(payload.ptr())) {
      ++malformed;
      continue;
    }
    const Borrowed borrowed(payload);
    if ((size += borrowed.bytes().size) > most_bytes) break;
    decoder.add_payload(borrowed.bytes(), time.cast<int64_t>(), receiver);
  }
  return py::make_tuple(malformed, size);
}

// Each item is LONG1 of 8 bytes, BINBYTES and MEMOIZE.
py::tuple pickled_packets(py::handle content, size_t at) {
  constexpr size_t kHeader = 15;
  const Borrowed borrowed(content);
  Bytes rest = borrowed.bytes().from(std::min(at, borrowed.bytes().size));
  py::list items;
  while (rest.size > kHeader && rest[0] == 0x8a && rest[1] == 8 && rest[10] == 'B') {
    const size_t length = rest.little<uint32_t>(11);
    if (length >= rest.size - kHeader || rest[kHeader + length] != 0x94) break;
    items.append(rest.little<int64_t>(2));
    items.append(to_bytes(rest.slice(kHeader, length)));
    rest = rest.from(kHeader + length + 1);
  }
  return py::make_tuple(items, borrowed.bytes().size - rest.size);
}

template <typename T>
py::array_t<T> to_flat(const std::vector<T>& values) {
  return py::array_t<T>(values.size(), values.data());
}

py::list split_rows(std::string_view text, char separator, size_t most_rows) {
  py::list rows;
  CellReader reader(text, separator);
  size_t line = 1;
  for (size_t start = 0; rows.size() < most_rows && reader.start_row();) {
    py::list cells;
    std::string kinds;
    while (!reader.row_ended()) {
      const std::string_view cell = reader.take();
      kinds += cell_kind(cell);
      cells.append(unquoted(cell));
    }
    if (kinds.find_first_not_of(' ') != kinds.npos) {
      rows.append(py::make_tuple(line, py::tuple(cells), kinds, reader.quote_is_open()));
    }
    const size_t end = text.size() - reader.left();
    line += std::count(text.begin() + start, text.begin() + end, '\n');
    start = end;
  }
  return rows;
}

py::object table_columns(std::string_view text, char separator, char decimal_mark,
                         std::string_view uses, size_t fewest_cells, bool is_complex,
                         bool is_last) {
  const TableShape shape{separator, decimal_mark, uses, fewest_cells, is_complex};
  TableColumns table;
  {
    const py::gil_scoped_release unlocked;
    table = parse_table(text, shape, is_last);
  }
  if (table.met_complex) return py::none();
  py::list texts(table.texts.size()), lists;
  const size_t width = table.rows ? table.texts.size() / table.rows : 0;
  for (size_t at = 0; at < table.texts.size(); ++at) {
    const bool repeats = at >= width && table.texts[at] == table.texts[at - width];
    texts[at] = repeats ? py::object(texts[at - width]) : py::str(unquoted(table.texts[at]));
  }
  for (const auto& list : table.lists) {
    lists.append(py::make_tuple(to_flat(list.values), to_flat(list.lengths)));
  }
  const std::string_view unread = text.substr(text.size() - table.unread);
  return py::make_tuple(table.rows, to_flat(table.samples), to_flat(table.numbers), texts, lists,
                        table.damaged, table.wordy, unread);
}

py::object complex_rows(py::handle json) {
  const Borrowed borrowed(json);
  std::optional<ComplexRows> table;
  {
    const py::gil_scoped_release unlocked;
    table = parse_complex_rows(borrowed.text());
  }
  if (!table) return py::none();
  return py::make_tuple(to_matrix(table->values, table->columns), table->length);
}

}  // namespace

PYBIND11_MODULE(_packets, module) {
  py::class_<DatagramDecoder>(module, "DatagramDecoder")
      .def(py::init(&make_decoder), "chip"_a)
      .def(
          "add_payload",
          [](DatagramDecoder& decoder, py::handle payload, int64_t time_ns,
             std::string_view receiver) {
            return decoder.add_payload(Borrowed(payload).bytes(), time_ns, receiver);
          },
          "payload"_a, "time_ns"_a, "receiver"_a = "")
      .def(
          "add_frame",
          [](DatagramDecoder& decoder, py::handle frame, int64_t time_ns, uint16_t link_type) {
            return decoder.add_record({Borrowed(frame).bytes(), link_type, time_ns});
          },
          "frame"_a, "time_ns"_a, "link_type"_a = 1)
      .def("add_payloads", &add_payloads, "packets"_a, "receiver"_a, "most_bytes"_a)
      .def("take_columns", &take);
  py::class_<Esp32Rows>(module, "Esp32Rows")
      .def(py::init())
      .def("feed", &Esp32Rows::feed, "text"_a, "other"_a)
      .def("add", &add_row, "stream"_a, "samples"_a, "rssi"_a, "time_us"_a, "note"_a)
      .def("learn",
           [](Esp32Rows& rows, std::string_view line, size_t stream, char separator, int data,
              int rssi, int time, std::array<int, 5> describing, int noted) {
             rows.learn(line, stream, {separator, data, rssi, time, describing, noted});
           })
      .def("forget", &Esp32Rows::forget)
      .def("take", &take_rows)
      .def_property_readonly("reboots", &Esp32Rows::reboots);
  module.def("row_traits", [](py::handle samples) { return row_traits(to_integers(samples)); });
  py::class_<CardLogDecoder>(module, "CardLogDecoder")
      .def(py::init(&make_card_decoder), "head"_a)
      .def("feed", &feed_card_log, "chunk"_a)
      .def("end", &CardLogDecoder::end)
      .def("take", &take_links)
      .def_property_readonly("offset", &CardLogDecoder::offset)
      .def_property_readonly("lost_bytes", &CardLogDecoder::lost_bytes)
      .def_property_readonly("damage_offset", &CardLogDecoder::damage_offset)
      .def_property_readonly("is_cut", &CardLogDecoder::is_cut);
  module.def("card_log_format", &card_log_format, "head"_a, "damaged"_a = false);
  py::class_<ContainerWalker>(module, "ContainerWalker")
      .def(py::init<bool>(), "resumes"_a = false)
      .def("split", &split, "chunk"_a)
      .def("decode", &decode, "chunk"_a, "decoder"_a)
      .def_property_readonly("damage", &ContainerWalker::damage)
      .def_property_readonly("damage_offset", &ContainerWalker::damage_offset)
      .def_property_readonly("lost_bytes", &ContainerWalker::lost_bytes)
      .def_property_readonly("offset", &ContainerWalker::offset)
      .def_property_readonly("inside_record", &ContainerWalker::inside_record);
  module.def("udp_payload", &udp_payload, "frame"_a, "link_type"_a = 1);
  module.def("pickled_packets", &pickled_packets, "content"_a, "at"_a);
  module.def("parse_integers", &integers, "text"_a);
  module.def("split_rows", &split_rows, "text"_a, "separator"_a, "most_rows"_a);
  module.def("parse_table", &table_columns, "text"_a, "separator"_a, "decimal_mark"_a, "uses"_a,
             "fewest_cells"_a, "is_complex"_a, "is_last"_a);
  module.def("parse_complex_rows", &complex_rows, "json"_a);
}

}  // namespace csi::formats
