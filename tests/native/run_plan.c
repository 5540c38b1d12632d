/* An example of the C API. Runs the serialised plan in the file that the argument names, and
 * prints the first output column, which must hold 64-bit integers. The plan's input is a stream of
 * the numbers 0 to 5, in two batches.
 *
 * Exits with 1 if the plan is refused, 2 if it fails while running, and 3 for any other error. */
#include <stdio.h>

#include "bellows.h"

static const int64_t NUMBERS[] = {0, 1, 2, 3, 4, 5};

static void release_schema(struct ArrowSchema *schema) { schema->release = NULL; }
static void release_array(struct ArrowArray *array) { array->release = NULL; }

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
  static struct ArrowSchema column, *columns[] = {&column};
  (void)stream;
  column = (struct ArrowSchema){.format = "l", .name = "n", .release = release_schema};
  *out = (struct ArrowSchema){
      .format = "+s", .name = "", .n_children = 1, .children = columns, .release = release_schema};
  return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
  static const void *no_nulls[] = {NULL}, *buffers[] = {NULL, NUMBERS};
  static struct ArrowArray column[2], *columns[] = {&column[0], &column[1]};
  int *batch = stream->private_data;
  if (*batch == 2) {
    out->release = NULL;
    return 0;
  }
  column[*batch] = (struct ArrowArray){
      .length = 3, .offset = 3 * *batch, .n_buffers = 2, .buffers = buffers, .release = release_array};
  *out = (struct ArrowArray){.length = 3, .n_buffers = 1, .buffers = no_nulls, .n_children = 1,
                             .children = &columns[*batch], .release = release_array};
  ++*batch;
  return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream) {
  (void)stream;
  return NULL;
}

static void release_stream(struct ArrowArrayStream *stream) {
  puts("input released");
  stream->release = NULL;
}

int main(int argc, char **argv) {
  uint8_t plan[4096];
  FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
  if (!file) return 3;
  size_t length = fread(plan, 1, sizeof plan, file);
  fclose(file);

  int batch = 0;
  struct ArrowArrayStream input = {get_schema, get_next, get_last_error, release_stream, &batch};
  struct ArrowArrayStream output;
  char *error;
  if (bellows_execute(plan, length, NULL, 0, &input, 1, 1 << 20, &output, &error)) {
    puts(error);
    bellows_free_error(error);
    return 1;
  }

  struct ArrowSchema schema;
  if (output.get_schema(&output, &schema)) return 3;
  printf("format %s\n", schema.children[0]->format);
  schema.release(&schema);

  struct ArrowArray rows;
  int failed;
  while (!(failed = output.get_next(&output, &rows)) && rows.release) {
    const struct ArrowArray *column = rows.children[0];
    const int64_t *values = column->buffers[1];
    for (int64_t row = 0; row < rows.length; row++) {
      printf("%lld\n", (long long)values[column->offset + row]);
    }
    rows.release(&rows);
  }
  if (failed) puts(output.get_last_error(&output));
  output.release(&output);
  return failed ? 2 : 0;
}
