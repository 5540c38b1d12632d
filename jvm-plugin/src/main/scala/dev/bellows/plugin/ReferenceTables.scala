package dev.bellows.plugin

import dev.bellows.conf.Settings
import dev.bellows.serde.{FunctionTable, OperatorNames}

/** Generates the Markdown tables of `docs/reference.md` from the code. */
private[bellows] object ReferenceTables {
  private def table(title: String, headers: Seq[String], rows: Seq[Seq[String]]): String = {
    val lines = (headers +: headers.map(_ => "---") +: rows).map(_.mkString("| ", " | ", " |\n"))
    s"## $title\n\n${lines.mkString}"
  }

  private def code(text: String) = if (text.isEmpty) "" else s"`$text`"

  /** Turns pairs of a Spark class and its native name into one table row for each native name. */
  private def rowsByNativeName(classes: Seq[(String, String)]): Seq[Seq[String]] =
    classes.groupBy(_._2).toSeq.sortBy(_._1).map { case (name, pairs) =>
      Seq(code(name), pairs.map { case (sparkClass, _) => code(sparkClass) }.sorted.mkString(", "))
    }

  def markdown: String = Seq(
    table(
      "Settings",
      Seq("Setting", "Default", "Meaning"),
      Settings.all.map(setting => Seq(code(setting.key), code(setting.default), setting.meaning))),
    table(
      "Rules",
      Seq("Rule", "What it does"),
      OptimizerRules.all.map(rule => Seq(code(rule.name), rule.summary))),
    table(
      "Operators",
      Seq("Native operator", "Replaces"),
      rowsByNativeName(OperatorNames.byClass.toSeq.map(pair => (pair._1.getSimpleName, pair._2)))),
    table(
      "Functions",
      Seq("Native function", "Catalyst expressions"),
      rowsByNativeName(FunctionTable.entries.map(row => (row.key, row.name))))
  ).mkString("\n")
}
