// Streams and events. Work is done as late as allowed: when something waits for it.
#include "runtime.h"

namespace {

constexpr size_t MOST_QUEUED = 4096;

struct Stream : Object {
  std::deque<std::function<void()>> queue;
  size_t done = 0;
  size_t issued() const { return done + queue.size(); }
};

// A place in a stream.
struct Mark {
  std::shared_ptr<Stream> stream;
  size_t position = 0;
  size_t time = 0;  // in microseconds; every piece of work takes one
};

struct Event : Object {
  bool timed;
  Mark mark;
};

size_t now;

void advance(Stream& stream, size_t position) {
  if (stream.done >= position) return;
  Mapping mapping;
  while (stream.done < position) {
    auto work = std::move(stream.queue.front());
    stream.queue.pop_front();
    stream.done++;
    work();
  }
}

void reach(const Mark& mark) {
  if (mark.stream) advance(*mark.stream, mark.position);
}

std::shared_ptr<Stream> find_stream(Handle handle) {
  if (!handle) FAIL(INVALID_HANDLE, "the stand-in has no default stream");
  return find<Stream>(handle);
}

}  // namespace

void enqueue(Handle handle, std::function<void()> work) {
  auto stream = find_stream(handle);
  stream->queue.push_back(std::move(work));
  now++;
  if (stream->queue.size() > MOST_QUEUED) finish(handle);
}

void finish(Handle handle) {
  auto stream = find_stream(handle);
  advance(*stream, stream->issued());
}

void finish_all() {
  Context& current = context();
  for (auto& [handle, object] : objects)
    if (object->owner == &current && dynamic_cast<Stream*>(object.get())) finish(handle);
}

EXPORT Result cuCtxSynchronize() { return call(finish_all); }

EXPORT Result cuStreamCreate(Handle* stream, unsigned) {
  return call([&] { *stream = publish(std::make_shared<Stream>()); });
}

EXPORT Result cuStreamCreateWithPriority(Handle* stream, unsigned flags, int) { return cuStreamCreate(stream, flags); }

EXPORT Result cuStreamDestroy_v2(Handle stream) {
  return call([&] { finish(stream), objects.erase(stream); });
}

EXPORT Result cuStreamSynchronize(Handle stream) {
  return call([&] { finish(stream); });
}

EXPORT Result cuStreamWaitEvent(Handle stream, Handle event, unsigned) {
  return call([&] { enqueue(stream, [mark = find<Event>(event)->mark] { reach(mark); }); });
}

EXPORT Result cuEventCreate(Handle* handle, unsigned flags) {
  return call([&] {
    auto event = std::make_shared<Event>();
    event->timed = !(flags & 2);
    *handle = publish(event);
  });
}

EXPORT Result cuEventDestroy_v2(Handle event) { return destroy<Event>(event); }

EXPORT Result cuEventRecord(Handle event, Handle handle) {
  return call([&] {
    auto stream = find_stream(handle);
    find<Event>(event)->mark = {stream, stream->issued(), ++now};
  });
}

EXPORT Result cuEventSynchronize(Handle event) {
  return call([&] { reach(find<Event>(event)->mark); });
}

EXPORT Result cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return call([&] {
    auto time = [](Handle handle) {
      auto event = find<Event>(handle);
      if (!event->timed || !event->mark.stream) FAIL(INVALID_HANDLE, "the event is not timed, or was never recorded");
      if (event->mark.stream->done < event->mark.position) FAIL(NOT_READY, "the event has not been reached");
      return double(event->mark.time);
    };
    *milliseconds = (time(end) - time(start)) / 1000;
  });
}
